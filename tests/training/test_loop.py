import itertools
import os
import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from etils import epath

from tests.support import random_batch, tiny_config
from ttig import sharding
from ttig.errors import Preempted, UserError
from ttig.storage import checkpoints, folders, workdirs
from ttig.training import loop
from ttig.training.state import Learner, PretrainState


def run(folder, steps, loss_breaks_at=-1, weight_breaks_at=-1, before_step=lambda _: None, **schedule):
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
    schedule = {"log_every": 2, "checkpoint_every": 4, "keep_checkpoints": 2} | schedule
    with workdirs.claim(folder, folders.Kind.RUN, tiny_config(), folder, {}, lambda _: None) as workdir:
        loop.run(job, loop.Schedule(steps, **schedule), sharding.make_mesh(), workdir)
    return saved(folder)[1], logged, reviewed


def saved(folder):
    step, (params,) = checkpoints.read_parts(epath.Path(folder), [["text_encoder", "params"]])
    return step, params["sum"]


def test_it_logs_means_saves_the_last_step_and_resumes(tmp_path):
    assert run(tmp_path, 5) == (10, {2: 0.5, 4: 2.5, 5: 4}, [4, 5])
    assert run(tmp_path, 9) == (36, {6: 5, 8: 6.5, 9: 8}, [8, 9])
    assert run(tmp_path, 9) == (36, {}, [])
    assert checkpoints.steps(epath.Path(tmp_path)) == [8, 9]


def test_milestones_outlive_retention(tmp_path):
    run(tmp_path, 21, keep_checkpoints=1, keep_every=8)
    assert checkpoints.steps(epath.Path(tmp_path)) == [8, 16, 21]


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


def test_without_locks_a_replaced_trainer_stops_before_its_next_save(tmp_path, monkeypatch):
    def take_over(step):
        if step == 7:
            with workdirs.claim(epath.Path(tmp_path), folders.Kind.RUN, tiny_config(), tmp_path, {}, None):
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
