"""Orbax checkpoints of a training state."""

import contextlib
import functools
import operator
import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from flax import traverse_util

from ttig.errors import UserError, as_os_errors
from ttig.runtime import hosts
from ttig.storage import files
from ttig.structs import Params


class _AllBut(ocp.checkpoint_managers.PreservationPolicy):
    spent: Collection[int] = ()

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        return [checkpoint.step not in self.spent for checkpoint in checkpoints]


class Checkpoints:
    """Saves in the background, on every host. A checkpoint appears only once it is complete."""

    def __init__(self, workdir: epath.Path) -> None:
        self._policy = _AllBut()
        options = ocp.CheckpointManagerOptions(preservation_policy=self._policy, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager(_folder(workdir), options=options)

    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def steps(self) -> list[int]:
        """With the one that is being saved."""
        return sorted(self._manager.all_steps())

    def save(self, step: int, state: Any, replacing: Collection[int]) -> None:
        """The steps that it is `replacing` are deleted once it is complete."""
        self.wait()
        self._policy.spent = replacing
        with self._saving():
            self._manager.save(step, args=ocp.args.PyTreeSave(state), force=True)

    def wait(self) -> None:
        with self._saving():
            self._manager.wait_until_finished()

    def check(self) -> None:
        """Raises if a save has failed in the background."""
        with self._saving():
            self._manager.check_for_errors()

    def close(self) -> None:
        with self._saving():
            self._manager.close()

    def restore(self, step: int, like: Any) -> Any:
        """`like` gives the state's shapes and, whatever they were when it was saved, its shardings."""
        shardings = ocp.checkpoint_utils.construct_restore_args(like)
        with _reading(self._manager.directory / str(step)):
            return self._manager.restore(step, args=ocp.args.PyTreeRestore(like, shardings))

    @contextlib.contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            with as_os_errors():
                yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise UserError(
                f"Cannot save a checkpoint in {self._manager.directory}: {_reason(error)}\n"
                "The earlier checkpoints are intact. Free some space, or fix the access, and rerun to resume."
            ) from error


@contextlib.contextmanager
def writing(workdir: epath.Path) -> Iterator[Checkpoints]:
    store = Checkpoints(workdir)
    try:
        yield store
    except BaseException as error:
        if not hosts.is_failed_program(error):  # Another host may be dead, and a save would wait for it.
            with contextlib.suppress(UserError):  # The first error is the one to show.
                store.close()
        raise
    store.close()


def steps(workdir: epath.Path) -> list[int]:
    """The steps of the complete checkpoints, in order."""
    return sorted(ocp.utils.checkpoint_steps(_folder(workdir)))


def read_parts(
    workdir: epath.Path, paths: Sequence[Sequence[str]], step: int | None = None
) -> tuple[int, list[Params]]:
    """The step of a checkpoint, by default the latest, and the subtrees at `paths`.

    It reads nothing else, writes nothing, and waits for no other host.
    """
    saved = steps(workdir)
    if not saved:
        raise UserError(f"{workdir} has no checkpoint yet. Let `ttig train` reach its first one.")
    step = saved[-1] if step is None else step
    if step not in saved:
        raise UserError(f"{workdir} has no checkpoint of step {step}. It has: {', '.join(map(str, saved))}.")
    folder, handler = _folder(workdir) / str(step), ocp.PyTreeCheckpointHandler()
    with _reading(folder), contextlib.closing(handler):
        stored = handler.metadata(folder / "default").tree
        wanted = traverse_util.unflatten_dict({tuple(path): _at(stored, path) for path in paths})
        like = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), wanted)
        as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), like)
        request = ocp.args.PyTreeRestore(like, as_numpy, partial_restore=True)
        restored = handler.restore(folder / "default", args=request)
    return step, [_at(restored, path) for path in paths]


def _folder(workdir: epath.Path) -> epath.Path:
    return files.absolute(workdir) / "checkpoints"


def _at(tree: Any, path: Sequence[str]) -> Any:
    return functools.reduce(operator.getitem, path, tree)


@contextlib.contextmanager
def _reading(folder: epath.Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Orbax wraps some read errors in a bare Exception.
        raise UserError(
            f"Cannot read the checkpoint {folder}: {_reason(error.__cause__ or error)}\n"
            "If it is damaged, move it away to use the one before it."
        ) from error


def _reason(error: BaseException) -> str:
    """TensorStore wraps the system's reason in specs and source locations."""
    code = re.search(r"os_error_code='(\d+)'", str(error))
    return f"{os.strerror(int(code[1]))}." if code else str(error).partition(" [")[0].strip()
