"""Orbax checkpoints of a training state."""

import contextlib
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import orbax.checkpoint as ocp
from etils import epath
from flax import traverse_util

from ttig.errors import UserError
from ttig.structs import Params

_FOLDER = "checkpoints"


class Checkpoints:
    """Saves in the background. A checkpoint appears only once it is complete."""

    def __init__(self, manager: ocp.CheckpointManager) -> None:
        self._manager = manager

    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def save(self, step: int, state: Any) -> None:
        self._manager.save(step, args=ocp.args.PyTreeSave(state), force=True)

    def restore(self, step: int, like: Any) -> Any:
        """Restores the part of the state that `like` describes with sharded abstract arrays."""
        shardings = ocp.checkpoint_utils.construct_restore_args(like)
        return self._manager.restore(step, args=ocp.args.PyTreeRestore(like, shardings, partial_restore=True))


@contextlib.contextmanager
def writing(workdir: epath.Path, keep: int) -> Iterator[Checkpoints]:
    """Opens a workdir's checkpoints. Leaving the block waits for the last save."""
    options = ocp.CheckpointManagerOptions(max_to_keep=keep, cleanup_tmp_directories=True)
    with ocp.CheckpointManager(workdir.resolve() / _FOLDER, options=options) as manager:
        yield Checkpoints(manager)


def read_parts(
    workdir: epath.Path, paths: Sequence[Sequence[str]], step: int | None = None
) -> tuple[int, list[Params]]:
    """The step of a checkpoint, by default the latest, and the subtrees at `paths`. It reads nothing else."""
    steps = _steps(workdir)
    if not steps:
        raise UserError(f"{workdir} has no checkpoint yet. Let `ttig train` reach its first one.")
    step = steps[-1] if step is None else step
    if step not in steps:
        raise UserError(f"{workdir} has no checkpoint of step {step}. It has: {', '.join(map(str, steps))}.")
    options = ocp.CheckpointManagerOptions(read_only=True)
    handler = ocp.PyTreeCheckpointHandler()
    with ocp.CheckpointManager(workdir.resolve() / _FOLDER, options=options, item_handlers=handler) as manager:
        here = jax.sharding.SingleDeviceSharding(jax.local_devices()[0])
        wanted = traverse_util.unflatten_dict(
            {tuple(path): _at(manager.item_metadata(step).tree, path) for path in paths}
        )
        like = jax.tree.map(lambda stored: jax.ShapeDtypeStruct(stored.shape, stored.dtype, sharding=here), wanted)
        restored = jax.device_get(Checkpoints(manager).restore(step, like))
        return step, [_at(restored, path) for path in paths]


def _at(tree: Any, path: Sequence[str]) -> Any:
    return functools.reduce(operator.getitem, path, tree)


def _steps(workdir: epath.Path) -> list[int]:
    folder = workdir / _FOLDER
    return sorted(ocp.utils.checkpoint_steps(folder)) if folder.exists() else []
