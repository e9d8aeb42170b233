"""The one loop that runs both pre-training and the GAN, over any iterator of NumPy batches."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jax.sharding import Mesh

from ttig import sharding
from ttig.errors import UserError
from ttig.storage import checkpoints
from ttig.structs import Batch, Scalar
from ttig.training.progress import Progress
from ttig.training.state import GanState, PretrainState

State = TypeVar("State", GanState, PretrainState)


@dataclasses.dataclass(frozen=True)
class Schedule:
    steps: int
    log_every: int
    checkpoint_every: int
    keep_checkpoints: int


@dataclasses.dataclass(frozen=True)
class Job(Generic[State]):
    name: str
    initial_state: Callable[[], State]
    warm_start: Callable[[State], State] | None  # Puts earlier weights into the initial state, for fine-tuning.
    step: Callable[[State, Any, Batch], tuple[State, Mapping[str, Scalar]]]
    frozen: Any
    batches: Callable[[int], Iterator[Batch]]  # From a given step on.
    log: Callable[[int, Mapping[str, float]], None]  # Gets each term's mean since the last call.
    before_checkpoint: Callable[[int, State], State]  # Returns the state to save and to go on with.


def run(job: Job[State], schedule: Schedule, mesh: Mesh, workdir: epath.Path) -> State:
    """Trains up to `schedule.steps`, from the workdir's latest checkpoint if it has one."""
    step_function = sharding.jit_over(mesh, job.step, donate=True)
    with checkpoints.writing(workdir, schedule.keep_checkpoints) as store:
        start, state = _resume_or_start(job, store, mesh)
        if start >= schedule.steps:
            return state
        batches = job.batches(start)
        pending: list[Mapping[str, Scalar]] = []
        with Progress(job.name, start, schedule.steps) as progress:
            for step in range(start + 1, schedule.steps + 1):
                batch = next(batches)
                state, terms = step_function(state, job.frozen, batch)
                jax.block_until_ready(pending[-1:])  # Stays one step ahead of the devices, and no more.
                pending.append(terms)
                progress.advance(len(batch.image))
                saves = step % schedule.checkpoint_every == 0 or step == schedule.steps
                if saves or step % schedule.log_every == 0:
                    means = _finite_means(pending, step)
                    job.log(step, means | {"speed/images_per_second": progress.report(means)})
                    pending = []
                if saves:
                    _require_finite_weights(state, step)
                    state = job.before_checkpoint(step, state)
                    store.save(step, state)
    return state


def _resume_or_start(job: Job[State], store: checkpoints.Checkpoints, mesh: Mesh) -> tuple[int, State]:
    initialise = sharding.jit(job.initial_state, out_shardings=sharding.replicated(mesh))
    step = store.latest_step()
    if step is None:
        state = initialise()
        return 0, jax.device_put(job.warm_start(state), sharding.replicated(mesh)) if job.warm_start else state
    print(f"{job.name}: found the checkpoint of step {step:,}.")
    return step, store.restore(step, initialise.eval_shape())


def _finite_means(pending: Sequence[Mapping[str, Scalar]], step: int) -> dict[str, float]:
    history = jax.device_get(pending)
    for number, terms in enumerate(history, start=step - len(history) + 1):
        if broken := [name for name, value in terms.items() if not np.isfinite(value)]:
            raise _diverged(broken[0], number)
    return {name: float(np.mean([terms[name] for terms in history])) for name in history[0]}


def _are_finite(state: Any) -> Any:
    return jax.tree.map(lambda x: jnp.isfinite(x).all(), state)


def _require_finite_weights(state: Any, step: int) -> None:
    for path, finite in jax.tree.leaves_with_path(jax.device_get(sharding.jit(_are_finite)(state))):
        if not finite:
            raise _diverged(jax.tree_util.keystr(path, simple=True, separator="/"), step)


def _diverged(name: str, step: int) -> UserError:
    return UserError(
        f"Training diverged: {name} is not finite at step {step:,}. The checkpoints are untouched. "
        "Rerun with a lower learning rate."
    )
