"""Real runs in real processes: killed, told to stop, short of disk, and spread over two hosts."""

import random
import re
import shutil
import signal
import time

import jax
import numpy as np
import pytest
from etils import epath

from tests.processes import Process, two_hosts
from tests.support import TINY_FLAGS, flags, logged, tiny_photos, ttig_command, weights
from ttig.storage import checkpoints

EVERY_STEP = {"train.log_every": 1, "train.checkpoint_every": 1}
# Adam turns a gradient's rounding error into a whole step, so runs agree only while its steps are small.
GENTLE = {"train.generator_learning_rate": 1e-4, "train.discriminator_learning_rate": 1e-4, "train.log_every": 1}
GENTLE |= {"discriminator.norm": "batch", "train.batch_size": 8, "train.damsm_group": 4}


@pytest.fixture
def train(trained):
    def command(workdir, steps, settings=EVERY_STEP):
        folders = "--data", trained / "data", "--encoders", trained / "encoders", "--workdir", workdir
        return ["train", *folders, *TINY_FLAGS, *flags(settings | {"train.steps": steps})]

    return command


@pytest.fixture
def photos(trained, staged, tmp_path):
    """As `train`, with the photo recipe. A cooldown would tie each step to the last one, which these tests move."""
    shared = "--data", trained / "data", "--config", "photos64", *flags(tiny_photos(staged) | {"train.cooldown": 0.0})
    ttig_command("pretrain", *shared, "--workdir", tmp_path / "encoders")

    def command(workdir, steps, settings=EVERY_STEP):
        folders = "--encoders", tmp_path / "encoders", "--workdir", workdir
        return ["train", *shared, *folders, *flags(settings | {"train.steps": steps})]

    return command


def latest(run):
    return max(checkpoints.steps(epath.Path(run)), default=0)


def is_saving(run):
    return any((run / "checkpoints").glob("*tmp*"))


def assert_same_run(one, other):
    assert latest(one) == latest(other)
    for part in ("ema", "generator", "discriminators"):
        jax.tree.map(np.testing.assert_array_equal, weights(one, part), weights(other, part))


def assert_same_losses(run, reference):
    actual, expected = logged(run), logged(reference)
    for name in expected:
        if not name.startswith("speed/"):
            assert actual[name] == pytest.approx({step: expected[name][step] for step in actual[name]}, 1e-3), name


@pytest.mark.parametrize(("recipe", "kills"), [("train", 2), pytest.param("photos", 20, marks=pytest.mark.thorough)])
def test_a_run_that_is_killed_stopped_and_short_of_disk_equals_an_unbroken_one(request, tmp_path, recipe, kills):
    train = request.getfixturevalue(recipe)
    run, log, chance, during_a_save = tmp_path / "run", tmp_path / "log", random.Random(0), 0
    for kill in range(kills):
        target = latest(run) + chance.randint(0, 2)
        with Process(log, train(run, 10**6)) as process:
            process.wait_until(lambda: "images/s" in process.output and latest(run) >= target)  # noqa: B023
            time.sleep(chance.random())
            if kill % 2:
                process.wait_until(lambda: is_saving(run))
        during_a_save += is_saving(run)
    assert during_a_save >= kills / 4

    with Process(log, train(run, 10**6, {"train.log_every": 1, "train.checkpoint_every": 10**6})) as process:
        process.wait_until(lambda: "images/s" in process.output)
        with Process(tmp_path / "second.log", train(run, 10**6)) as second:
            assert "in use by another trainer" in second.finish(1)
        process.signal(signal.SIGTERM)
        assert process.finish(143).endswith(f"after saving step {latest(run):,}. Rerun the command to resume.\n")

    saved = latest(run)
    with Process(log, train(run, 10**6), largest_file=100_000) as process:
        output = process.finish(1)
    assert re.search("Cannot save a checkpoint.*File too large", output), output
    assert "Traceback" not in output
    assert latest(run) >= saved  # A save whose files happen to be small gets through.

    saved = latest(run)
    with Process(log, train(run, saved + 2), train(tmp_path / "unbroken", saved + 2, {})) as process:
        process.finish()
    assert_same_run(run, tmp_path / "unbroken")


@pytest.mark.thorough
@pytest.mark.parametrize("shard", [True, False])
def test_two_hosts_of_two_devices_equal_one_device_and_they_resume_each_other(trained, train, tmp_path, shard):
    def pretrain(workdir):
        return ["pretrain", "--data", trained / "data", "--workdir", workdir, *TINY_FLAGS, *flags(settings)]

    settings = GENTLE | {"pretrain.log_every": 1, "memory.shard_state": shard}
    one, many, log = tmp_path / "one", tmp_path / "many", tmp_path / "log"
    with Process(log, pretrain(tmp_path / "encoders1"), train(one, 2, settings)) as process:
        process.finish()
    from_one = shutil.copytree(one, tmp_path / "from_one", ignore=shutil.ignore_patterns("summaries"))

    commands = pretrain(tmp_path / "encoders4"), train(many, 2, settings), train(from_one, 4, settings)
    lead, other = two_hosts(tmp_path, *commands)
    with lead, other:
        assert "step 4/4" in lead.finish()
        assert "images/s" not in other.finish()
    assert len(list((many / "summaries").iterdir())) == 1

    with Process(log, train(one, 4, settings), train(many, 4, settings)) as process:
        process.finish()
    assert_same_losses(tmp_path / "encoders4", tmp_path / "encoders1")
    for run, steps in ((many, [1, 2, 3, 4]), (from_one, [3, 4])):
        assert sorted(logged(run)["generator/total"]) == steps
        assert_same_losses(run, one)


@pytest.mark.thorough
def test_two_hosts_equal_one_with_the_photo_recipe(trained, staged, tmp_path):
    settings = tiny_photos(staged) | GENTLE | {"pretrain.log_every": 1}

    def commands(root):
        shared = "--data", trained / "data", "--config", "photos64", *flags(settings)
        train = "train", "--encoders", root / "encoders", "--workdir", root / "run"
        return ["pretrain", "--workdir", root / "encoders", *shared], [*train, *shared]

    with Process(tmp_path / "log", *commands(tmp_path / "one")) as process:
        process.finish()
    lead, other = two_hosts(tmp_path, *commands(tmp_path / "many"))
    with lead, other:
        assert "train: step 4/4" in lead.finish()
        other.finish()
    for folder in ("encoders", "run"):
        assert_same_losses(tmp_path / "many" / folder, tmp_path / "one" / folder)


@pytest.mark.thorough
def test_two_hosts_save_when_either_is_told_to_stop_and_resume_after_either_dies(train, tmp_path):
    run, settings = tmp_path / "run", {"train.log_every": 1, "train.checkpoint_every": 10**6}
    lead, other = two_hosts(tmp_path, train(run, 10**6, settings), devices=1)
    with lead, other:
        lead.wait_until(lambda: "images/s" in lead.output)
        other.signal(signal.SIGTERM)
        for host in (lead, other):
            output = host.finish(143)
            assert f"after saving step {latest(run):,}." in output

    for victim in (1, 0):
        before, hosts = latest(run), two_hosts(tmp_path, train(run, 10**6, settings), devices=1)
        with hosts[0], hosts[1]:
            hosts[0].wait_until(lambda: "images/s" in hosts[0].output)  # noqa: B023
            hosts[victim].signal(signal.SIGKILL)
            status, output = hosts[1 - victim].end()
        # If the coordinator's host dies, JAX may be the first to notice, and to say so.
        assert (status == 75 and "a host has stopped" in output) or (victim == 0 and "another task died" in output)
        assert latest(run) == before

    lead, other = two_hosts(tmp_path, train(run, before + 1, settings), devices=1)
    with lead, other:
        assert f"found the checkpoint of step {before:,}" in lead.finish()
        other.finish()
    assert latest(run) == before + 1
