import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from etils import epath

from tests.support import random_batch
from ttig import sharding
from ttig.errors import UserError
from ttig.storage import checkpoints
from ttig.training import loop
from ttig.training.state import Learner, PretrainState


def run(workdir, steps, loss_breaks_at=-1, weight_breaks_at=-1):
    """Sums the batches' numbers. Returns the final sum, what was logged and which steps were saved."""
    logged, saved = {}, []

    def step(state, frozen, batch):
        total = state.text_encoder.params["sum"] + batch.image_id[0]
        total = jnp.where(state.step + 1 == weight_breaks_at, jnp.inf, total)
        loss = jnp.where(state.step + 1 == loss_breaks_at, jnp.nan, batch.image_id[0])
        return state._replace(step=state.step + 1, text_encoder=Learner({"sum": total}, ())), {"a/total": loss}

    job = loop.Job(
        name="test",
        initial_state=lambda: PretrainState(jnp.int32(0), Learner({"sum": jnp.float32(0)}, ()), Learner({}, ())),
        warm_start=None,
        step=step,
        frozen={},
        batches=lambda start: (random_batch(2)._replace(image_id=np.full(4, n)) for n in itertools.count(start)),
        log=lambda number, values: logged.update({number: values["a/total"]}),
        before_checkpoint=lambda number, state: saved.append(number) or state,
    )
    state = loop.run(job, loop.Schedule(steps, 2, 4, keep_checkpoints=2), sharding.make_mesh(), epath.Path(workdir))
    return float(state.text_encoder.params["sum"]), logged, saved


def test_it_logs_means_saves_the_last_step_and_resumes(tmp_path):
    assert run(tmp_path, 5) == (10, {2: 0.5, 4: 2.5, 5: 4}, [4, 5])
    assert run(tmp_path, 9) == (36, {6: 5, 8: 6.5, 9: 8}, [8, 9])
    assert run(tmp_path, 9) == (36, {}, [])
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["8", "9"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [({"loss_breaks_at": 7}, "a/total is not finite at step 7"), ({"weight_breaks_at": 7}, "params/sum is not finite")],
)
def test_divergence_stops_the_run_and_spares_the_checkpoints(tmp_path, fault, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, 12, **fault)
    assert checkpoints.read_parts(epath.Path(tmp_path), [["text_encoder", "params"]]) == (4, [{"sum": 6}])
