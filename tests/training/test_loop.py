import csv
import itertools
import os
import signal
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support import random_batch, tiny_config
from ttig.errors import Preempted, UserError
from ttig.runtime import sharding
from ttig.storage import checkpoints, folders, history, results, retention, workdirs
from ttig.training import logbook, loop
from ttig.training.state import Learner, PretrainState


def run(folder, steps, loss_breaks_at=-1, weight_breaks_at=-1, before_step=lambda _: None, changes=None, **schedule):
    """Sums the batches' numbers. Returns the saved sum, what was logged and which steps were reviewed."""
    folder, logged, reviewed = epath.Path(folder), {}, []

    def step(state, frozen, batch):
        total = state.text_encoder.params["sum"] + batch.image_id[0]
        total = jnp.where(state.step + 1 == weight_breaks_at, jnp.inf, total)
        loss = jnp.where(state.step + 1 == loss_breaks_at, jnp.nan, batch.image_id[0])
        terms = {"a/total": loss, "a/word": loss}
        return state._replace(step=state.step + 1, text_encoder=Learner({"sum": total}, ())), terms

    def batches(start):
        for number in itertools.count(start):
            before_step(number + 1)
            yield random_batch(2)._replace(image_id=np.full(4, number))

    job = loop.Job(
        name="test",
        initial_state=lambda: PretrainState(jnp.int32(0), Learner({"sum": jnp.float32(0)}, ()), Learner({}, ())),
        warm_start=None,
        shard_state=False,
        step=step,
        frozen={},
        batches=batches,
        log=lambda number, values: logged.update({number: values["a/total"]}),
        review=lambda number, state: reviewed.append(number),
    )
    watching = loop.Watching(schedule.pop("on_log", None), schedule.pop("profile", False))
    schedule = {"log_every": 2, "checkpoint_every": 4, "keep_checkpoints": 2} | schedule
    config = tiny_config({"train.steps": steps, "train.keep_every": schedule.get("keep_every", 0)} | (changes or {}))
    with workdirs.claim(folder, folders.Kind.RUN, config, folder, {}, lambda _: None) as workdir:
        if not workdir.is_finished:
            loop.run(job, loop.Schedule(steps, **schedule), sharding.make_mesh(), workdir, watching)
    return saved(folder)[1], logged, reviewed


def saved(folder):
    step, (params,) = checkpoints.read_parts(epath.Path(folder), [["text_encoder", "params"]])
    return step, params["sum"]


def test_it_logs_means_saves_the_last_step_and_resumes(tmp_path):
    assert run(tmp_path, 5) == (10, {2: 0.5, 4: 2.5, 5: 4}, [4, 5])
    assert run(tmp_path, 9) == (36, {6: 5, 8: 6.5, 9: 8}, [8, 9])
    assert run(tmp_path, 9) == (36, {}, [])
    assert checkpoints.steps(epath.Path(tmp_path)) == [8, 9]


def table(folder):
    with open(folder / "losses.csv", newline="") as file:
        return [(int(row["step"]), float(row["a/word"])) for row in csv.DictReader(file)]


def test_the_table_of_a_resumed_run_has_no_gap_and_no_repeat(tmp_path):
    with pytest.raises(UserError, match="not finite"):
        run(tmp_path, 12, loss_breaks_at=8)
    assert table(tmp_path) == [(2, 0.5), (4, 2.5), (6, 4.5)]  # Step 6 is in no checkpoint.
    with pytest.raises(Preempted):
        run(tmp_path, 12, before_step=lambda step: step == 7 and os.kill(os.getpid(), signal.SIGTERM))
    run(tmp_path, 12)
    assert table(tmp_path) == [(2, 0.5), (4, 2.5), (6, 4.5), (7, 6), (8, 7), (10, 8.5), (12, 10.5)]
    assert np.asarray(Image.open(tmp_path / "losses.png")).std() > 10


def test_the_table_has_all_that_a_checkpoint_has_however_slow_it_is_to_write(tmp_path, monkeypatch):
    monkeypatch.setattr(logbook, "_TIME_SHARE", 1e-12)
    seen = {}
    run(tmp_path, 8, on_log=lambda step, values: seen.update({step: table(tmp_path)[-1][0]}))
    assert seen == {2: 2, 4: 4, 6: 4, 8: 8}


def test_a_table_that_the_user_rewrote_is_kept_and_a_picture_that_cannot_be_written_is_a_warning(tmp_path, capsys):
    run(tmp_path, 4)
    (tmp_path / "losses.csv").write_text("step;my notes\n4;good")
    (tmp_path / "losses.png").unlink()
    (tmp_path / "losses.png").mkdir()
    assert run(tmp_path, 6)[0] == 15
    assert [file.read_text() for file in tmp_path.glob("losses.*.csv")] == ["step;my notes\n4;good"]
    assert table(tmp_path) == [(6, 4.5)]
    assert "losses.png: Is a directory. Training goes on." in capsys.readouterr().err


def test_a_second_ctrl_c_leaves_a_users_program_alive(tmp_path):
    def press_twice(step):
        if step == 7:
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path, 12, before_step=press_twice)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert saved(tmp_path) == (4, 6)


def test_milestones_outlive_retention(tmp_path):
    run(tmp_path, 21, keep_checkpoints=1, keep_every=8)
    assert checkpoints.steps(epath.Path(tmp_path)) == [8, 16, 21]


def test_milestones_are_saved_between_checkpoints_and_outlive_their_flag(tmp_path):
    run(tmp_path, 10, keep_checkpoints=1, keep_every=3)
    assert checkpoints.steps(epath.Path(tmp_path)) == [3, 6, 9, 10]
    run(tmp_path, 13, keep_checkpoints=1)
    run(tmp_path, 17, keep_checkpoints=1)
    assert checkpoints.steps(epath.Path(tmp_path)) == [3, 6, 9, 17]


@pytest.mark.parametrize(("series_gb", "expected"), [(1, [4, 8, 16, 24, 28, 32]), (1e-8, [4, 8, 28, 32])])
def test_a_series_within_its_budget_and_the_best_step_stay(tmp_path, series_gb, expected):
    """A state is 8 bytes."""
    run(tmp_path, 4)
    for step, kid in ((4, 0.1), (2, 0.2)):
        results.append(epath.Path(tmp_path), {"step": step, "protocol": {}, "pos_filter": True, "scores": {"kid": kid}})
    run(tmp_path, 32, keep_series=3, series_gb=series_gb)
    assert checkpoints.steps(epath.Path(tmp_path)) == expected


@given(st.integers(12, 400), st.integers(2, 12))
def test_the_series_spans_a_run_of_any_length(last, series):
    steps = set()
    for step in range(1, last + 1):
        steps = retention.kept([*steps, step], {step}, series)
    assert len(steps) == min(series + 1, last)
    assert np.diff([0, *sorted(steps)]).max() <= 2 * np.ceil(last / (series + 1))


def test_each_step_keeps_the_record_of_what_trained_it(tmp_path, capsys):
    def recorded():
        metadata = folders.read_metadata(epath.Path(tmp_path), folders.Kind.RUN)
        return [history.config_at(metadata, step).train.max_words for step in (4, 8)]

    run(tmp_path, 4)
    before = (tmp_path / "ttig.json").read_bytes()
    run(tmp_path, 4, changes={"train.max_words": 2})
    assert (tmp_path / "ttig.json").read_bytes() == before
    assert "no effect: train.max_words was 5 and is now 2" in capsys.readouterr().out
    with pytest.raises(UserError, match="not finite"):
        run(tmp_path, 8, loss_breaks_at=5, changes={"train.max_words": 2})
    assert recorded()[0] == 5
    run(tmp_path, 8, changes={"train.max_words": 3})
    assert recorded() == [5, 3]


@pytest.mark.parametrize(
    ("fault", "message"),
    [({"loss_breaks_at": 7}, "a/word is not finite at step 7"), ({"weight_breaks_at": 7}, "params/sum is not finite")],
)
def test_divergence_stops_the_run_and_spares_the_checkpoints(tmp_path, fault, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, 12, **fault)
    assert saved(tmp_path) == (4, 6)


def test_sigterm_saves_the_current_step(tmp_path):
    with pytest.raises(Preempted, match="step 7"):
        run(tmp_path, 12, before_step=lambda step: step == 7 and os.kill(os.getpid(), signal.SIGTERM))
    assert saved(tmp_path) == (7, 21)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_the_first_ctrl_c_saves_the_current_step(tmp_path):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    try:
        with pytest.raises(Preempted, match="Ctrl-C, after saving step 7"):
            run(tmp_path, 12, before_step=lambda step: step == 7 and signal.raise_signal(signal.SIGINT))
        assert signal.getsignal(signal.SIGINT) == signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert saved(tmp_path) == (7, 21)


def test_the_second_ctrl_c_does_not_wait_for_the_step():
    program = """
import ctypes, signal
from ttig.runtime import process
from ttig.training import stopping
signal.signal(signal.SIGINT, signal.default_int_handler)
with process.as_command(), stopping.catching_sigterm(), stopping.catching_ctrl_c():
    print(flush=True)
    while True:
        ctypes.CDLL(None).sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert b"press Ctrl-C again" in child.stdout.readline() + child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert child.wait(30) == 130
        finally:
            child.kill()


def test_without_locks_a_replaced_trainer_stops_before_its_next_save(tmp_path, monkeypatch):
    def take_over(step):
        if step == 7:
            with workdirs.claim(
                epath.Path(tmp_path), folders.Kind.RUN, tiny_config({"train.steps": 12}), tmp_path, {}, None
            ):
                pass

    monkeypatch.setattr(workdirs.fcntl, "flock", lambda *_: None)
    with pytest.raises(UserError, match="taken over"):
        run(tmp_path, 12, before_step=take_over)
    assert saved(tmp_path) == (4, 6)


def test_after_the_first_step_nothing_compiles_and_only_logs_read_the_devices(tmp_path, monkeypatch):
    events, steps, array = [], [0], type(jnp.zeros(1))
    read = array._value.fget
    monkeypatch.setattr(array, "_value", property(lambda self: events.append(("read", steps[-1])) or read(self)))

    def listen(event, *_, **__):
        events.extend([("compile", steps[-1])] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    run(tmp_path, 12, before_step=steps.append, log_every=3, checkpoint_every=6)
    jax.monitoring.unregister_event_duration_listener(listen)
    assert {step for kind, step in events if kind == "read"} == {0, 3, 6, 9, 12}
    assert max(step for kind, step in events if kind == "compile") == 1


def test_the_profile_lands_among_the_summaries(tmp_path):
    run(tmp_path, 3, profile=True)
    assert list(tmp_path.glob("summaries/plugins/profile/*/*.xplane.pb"))


def test_a_damaged_checkpoint_is_named(tmp_path):
    run(tmp_path, 5)
    for file in (tmp_path / "checkpoints/5/default").rglob("d/*"):
        file.write_bytes(b"")
    with pytest.raises(UserError, match=r"Cannot read the checkpoint .*/5: "):
        run(tmp_path, 6)
