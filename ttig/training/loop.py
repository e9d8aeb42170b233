"""The one loop that runs both pre-training and the GAN, over any iterator of NumPy batches."""

import contextlib
import dataclasses
import itertools
import math
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from ttig.errors import Diverged, Preempted
from ttig.runtime import hosts, memory, sharding
from ttig.storage import checkpoints, history, results, retention
from ttig.storage.folders import Kind
from ttig.storage.workdirs import Workdir
from ttig.structs import Batch, Scalar
from ttig.training import profiling, stopping
from ttig.training.logbook import Logbook, warning_on_failure
from ttig.training.progress import Progress
from ttig.training.state import GanState, PretrainState


@dataclasses.dataclass(frozen=True)
class Schedule:
    steps: int
    log_every: int
    checkpoint_every: int
    keep_checkpoints: int = 1
    keep_every: int = 0
    keep_series: int = 0
    series_gb: float = math.inf

    def saves(self, step: int) -> bool:
        is_milestone = self.keep_every and step % self.keep_every == 0
        return bool(is_milestone or step % self.checkpoint_every == 0 or step == self.steps)


@dataclasses.dataclass(frozen=True)
class Watching:
    """How the caller follows a run."""

    on_log: Callable[[int, dict[str, float]], object] | None = None  # Gets each row of losses.csv.
    profile: bool = False


@dataclasses.dataclass(frozen=True)
class Job[State: (GanState, PretrainState)]:
    """Every host calls each of these functions at the same steps."""

    name: str
    initial_state: Callable[[], State]
    warm_start: Callable[[State], State] | None  # Puts earlier weights into the initial state, for fine-tuning.
    shard_state: bool
    step: Callable[[State, Any, Batch], tuple[State, Mapping[str, Scalar]]]
    frozen: Any
    batches: Callable[[int], Iterator[Batch]]  # This host's rows, from a given step on.
    log: Callable[[int, Mapping[str, float]], None]  # Gets each term's mean since the last call.
    review: Callable[[int, State], None] = lambda step, state: None  # Of a scheduled checkpoint, before it is saved.
    preview: Callable[[int, State], None] = lambda step, state: None  # Likewise after. If it fails, training goes on.
    complete: Callable[[State], State] = lambda state: state  # Adds what any checkpoint must hold.
    rehearse: Callable[[State], State] = lambda state: state  # Compiles what `complete` runs, with less work.


def run(job: Job[Any], schedule: Schedule, mesh: Mesh, workdir: Workdir, watching: Watching) -> None:
    """Trains up to `schedule.steps`, from the workdir's latest checkpoint if it has one."""
    layout = sharding.state_layout(jax.eval_shape(job.initial_state), mesh, job.shard_state)
    with contextlib.ExitStack() as stack:
        told_to_stop = stack.enter_context(stopping.catching_sigterm())
        store = stack.enter_context(checkpoints.writing(workdir.folder))
        start = store.latest_step() or 0
        if start:
            hosts.say(f"{job.name}: found the checkpoint of step {start:,}.")
        hosts.say(f"{job.name}: compiling the step for {mesh.size} × {mesh.devices.flat[0].device_kind}.")
        state = _resume_or_start(job, store, start, mesh, layout)
        _require_finite_weights(job.rehearse(state), start)  # Compiles both now: a preemption leaves no time to.
        batches: Iterator[Batch] = (sharding.put_batch(mesh, batch) for batch in job.batches(start))
        first = next(batches)
        compiled = sharding.jit_step(mesh, job.step, layout).lower(state, job.frozen, first).compile()
        batches = itertools.chain([first], batches)
        memory.keep_freed_blocks()

        logbook = stack.enter_context(Logbook(workdir.folder, start))
        profile = stack.enter_context(profiling.tracing(workdir.folder, start, schedule.steps, watching.profile))
        progress = stack.enter_context(Progress(job.name, start, schedule.steps))
        interrupted = stack.enter_context(stopping.catching_ctrl_c())  # Until now, there was nothing to save.
        pending: list[Mapping[str, Scalar]] = []
        for step in range(start + 1, schedule.steps + 1):
            asked = time.perf_counter()
            batch = next(batches)  # Travels while the devices finish the step before.
            waited = time.perf_counter() - asked
            profile(step)
            state, terms = compiled(state, job.frozen, batch)
            jax.block_until_ready(pending[-1:])  # Stays one step ahead of the devices, and no more.
            pending.append(terms)
            progress.advance(len(batch.image), waited)

            stops, scheduled = told_to_stop(step), schedule.saves(step)
            if not (stops or scheduled or step % schedule.log_every == 0):
                continue
            means, pending = _finite_means(pending, step), []
            workdir.check()
            store.check()
            values = means | progress.report(means)
            job.log(step, values)
            logbook.add(step, values)
            if stops or scheduled:
                state = job.complete(state)
                _require_finite_weights(state, step)
                if scheduled:
                    job.review(step, state)
                logbook.flush()
                store.save(step, state, _spent(workdir, schedule, [*store.steps(), step], state))
            if scheduled:
                with warning_on_failure():
                    job.preview(step, state)
            if watching.on_log:  # After the save, which its failure must not cost.
                watching.on_log(step, values)
            if stops:
                break
        store.wait()  # While a second Ctrl-C still stops at once.
    if stops or interrupted.is_set():
        raise Preempted(step, signal.SIGINT if interrupted.is_set() else signal.SIGTERM)


def _spent(workdir: Workdir, schedule: Schedule, steps: Sequence[int], state: Any) -> set[int]:
    """The checkpoints that are no longer needed once the last of these is saved."""
    pinned = {*steps[-schedule.keep_checkpoints :]}
    if workdir.kind == Kind.RUN:
        pinned |= {step for step in steps if history.is_milestone(workdir.metadata, step)}
        pinned |= hosts.on_lead(lambda: results.best_steps(workdir.folder))
    gigabytes = sum(array.nbytes for array in jax.tree.leaves(state)) / 1e9
    series = int(min(schedule.keep_series, schedule.series_gb / gigabytes))
    return set(steps) - retention.kept(steps, pinned, series)


def _resume_or_start(job: Job[Any], store: checkpoints.Checkpoints, start: int, mesh: Mesh, layout: Any) -> Any:
    initialise = sharding.jit(job.initial_state, out_shardings=layout)
    if start:
        return store.restore(start, initialise.eval_shape())
    state = initialise()
    return sharding.put(job.warm_start(sharding.fetch(mesh, state)), layout) if job.warm_start else state


def _finite_means(pending: Sequence[Mapping[str, Scalar]], step: int) -> dict[str, float]:
    fetched = jax.device_get(pending)
    for number, terms in enumerate(fetched, start=step - len(fetched) + 1):
        if broken := [name for name, value in terms.items() if not np.isfinite(value)]:
            raise _diverged(min(broken, key=lambda name: name.endswith("/total")), number)
    return {name: float(np.mean([terms[name] for terms in fetched])) for name in fetched[0]}


def _are_finite(state: Any) -> Any:
    return jax.tree.map(lambda x: jnp.isfinite(x).all(), state)


def _require_finite_weights(state: Any, step: int) -> None:
    for path, finite in jax.tree.leaves_with_path(jax.device_get(sharding.jit(_are_finite)(state))):
        if not finite:
            raise _diverged(jax.tree_util.keystr(path, simple=True, separator="/"), step)


def _diverged(name: str, step: int) -> Diverged:
    return Diverged(
        f"Training diverged: {name} is not finite at step {step:,}. The checkpoints are untouched. "
        "Rerun with a lower learning rate."
    )
