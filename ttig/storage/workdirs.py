"""Claims the workdir of `pretrain` or `train`: it is created or checked for resuming, and has one trainer."""

import contextlib
import dataclasses
import fcntl
import os
import socket
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from etils import epath

from ttig import config as configs
from ttig.errors import Diverged, UserError
from ttig.runtime import hosts
from ttig.storage import checkpoints, files, folders, history

_FIXED_SECTIONS = {
    folders.Kind.ENCODERS: ("seed", *configs.ENCODER_SECTIONS),
    folders.Kind.RUN: ("seed", "optimizer", *configs.ENCODER_SECTIONS, *configs.GAN_SECTIONS),
}


@dataclasses.dataclass(frozen=True)
class Workdir:
    folder: epath.Path
    kind: folders.Kind
    trainer: str  # Who holds it.
    metadata: history.Metadata
    is_finished: bool

    def check(self) -> None:
        """Stops a trainer that another has replaced. A bucket has no locks, so there the newer one wins."""
        holder = hosts.on_lead(lambda: folders.read_metadata(self.folder, self.kind)["trainer"])
        if holder != self.trainer:
            raise UserError(f"Another trainer, {holder}, has taken over {self.folder}. This one stops without saving.")


@contextlib.contextmanager
def claim(
    folder: epath.Path,
    kind: folders.Kind,
    config: configs.Config,
    data: epath.Path,
    fingerprints: Mapping[str, str | None],
    furnish: Callable[[epath.Path], None],
    **details: Any,
) -> Iterator[Workdir]:
    """Creates the workdir with the files that `furnish` writes, or checks that it can be resumed.

    `fingerprints` identify the folders that the run reads, by flag. `details` go into the metadata.
    A workdir that has reached the config's last step is left as it is.
    """
    trainer = hosts.on_lead(lambda: f"process {os.getpid()} on {socket.gethostname()} ({uuid.uuid4().hex[:8]})")
    current = {"config": config.to_dict(), "data": str(files.absolute(data)), "trainer": trainer}

    def take() -> Workdir:
        if not folders.is_ours(folder):
            with folders.creating(folder) as draft:
                furnish(draft)
                folders.write_metadata(draft, kind, **current, fingerprints=fingerprints, **details)
        if not files.is_remote(folder):
            held.enter_context(_lock(folder, folders.read_metadata(folder, kind)["trainer"]))
        before, reached = folders.read_metadata(folder, kind), max(checkpoints.steps(folder), default=0)
        _require_resumable(folder, kind, before, config, fingerprints)
        changes = configs.differences(history.config_at(before, reached), config, list(config)) if reached else []
        if reached >= config[kind].steps:
            unused = f" These changes have no effect: {'; '.join(changes)}." if changes else ""
            print(f"{kind}: found the checkpoint of step {reached:,}, so there is nothing to train.{unused}")
            return Workdir(folder, kind, trainer, before, is_finished=True)
        for change in changes:
            print(f"{kind}: {change}.")
        metadata = details | current | {"fingerprints": fingerprints}
        metadata["earlier"] = history.earlier(before, reached, config)
        folders.write_metadata(folder, kind, **metadata)
        return Workdir(folder, kind, trainer, metadata, is_finished=False)

    with contextlib.ExitStack() as held:
        workdir = hosts.on_lead(take)
        try:
            yield workdir
        except Diverged:  # A watcher needs to know.
            hosts.on_lead(lambda: folders.write_metadata(folder, kind, **workdir.metadata, diverged=True))
            raise


@contextlib.contextmanager
def _lock(folder: epath.Path, holder: str) -> Iterator[None]:
    """The kernel releases it when its process dies, however that happens."""
    with open(folder / ".lock", "a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"{folder} is in use by another trainer, {holder}. Stop it, or name a new --workdir."
            ) from None
        except OSError:
            pass  # Some cluster filesystems have no locks either. `Workdir.check` covers those.
        yield


def _require_resumable(
    folder: epath.Path,
    kind: folders.Kind,
    before: Mapping[str, Any],
    config: configs.Config,
    fingerprints: Mapping[str, str | None],
) -> None:
    conflicts = configs.differences(configs.from_dict(before["config"]), config, _FIXED_SECTIONS[kind])
    for name, now in fingerprints.items():
        if (then := before["fingerprints"][name]) != now:
            conflicts.append(f"--{name} was ({then or 'not given'}) and is now ({now or 'not given'})")
    if conflicts:
        raise UserError(f"Cannot resume {folder}: {'; '.join(conflicts)}. Undo that, or name a new --workdir.")
