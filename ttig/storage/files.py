"""Reads text files, writes files all at once, and keeps two commands from writing to one place."""

import contextlib
import glob
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock
from etils import epath

from ttig.errors import UserError, as_os_errors

_DRAFT = ".incomplete"


def is_remote(path: epath.Path) -> bool:
    return "://" in str(path)


def absolute(path: epath.Path) -> epath.Path:
    """epath's own `resolve` would turn gs://bucket into a local folder named "gs:"."""
    return path if is_remote(path) else path.resolve()


def read_text(path: epath.Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(
            f'{path} is not UTF-8 text (byte {error.start:,}). Save it as UTF-8: in a spreadsheet, as "CSV UTF-8".'
        ) from None


def write(path: epath.Path, content: bytes) -> None:
    """Replaces a file all at once, as a bucket does by itself. A link stays a link, and a file keeps its mode."""
    if is_remote(path):
        with writing(path):
            path.write_bytes(content)
        return
    target = Path(path).resolve()  # Unlike epath's, it follows links.
    draft = target.parent / f".{uuid.uuid4().hex[:8]}{_DRAFT}"
    try:
        with writing(path):
            draft.write_bytes(content)
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def require_not_inputs(outputs: Iterable[epath.Path], inputs: Iterable[epath.Path]) -> None:
    """Even --overwrite must not destroy what a command reads."""
    if not (taken := [path for path in outputs if path.exists()]):
        return
    read = {_identity(path) for path in inputs if path.exists()}
    if clashes := [path for path in taken if _identity(path) in read]:
        raise UserError(f"{clashes[0]} is one of the inputs, so it will not be replaced. Name another --out.")


@contextlib.contextmanager
def alone_in(folder: epath.Path) -> Iterator[None]:
    """Refuses if another command is writing to the folder, or is creating it. A bucket has no locks."""
    if is_remote(folder):
        yield
        return
    file = _hidden(folder.resolve(), "lock")
    lock = filelock.FileLock(file, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"Another command is writing {folder}. Wait for it, or name another folder.") from None
    except OSError as error:
        raise UserError(f"Cannot write {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Windows keeps a file that is open.
            file.unlink()
        lock.release()


def new_draft(folder: epath.Path) -> epath.Path:
    """An empty folder in which to build `folder`. Call it when `alone_in` that: it removes killed commands' drafts."""
    for place in (folder.parent, folder):
        for stale in glob.glob(f".{glob.escape(folder.name)}.{'[0-9a-f]' * 8}{_DRAFT}", root_dir=place):
            shutil.rmtree(place / stale)
    draft = _hidden(folder, uuid.uuid4().hex[:8])
    draft.mkdir(parents=True)
    return draft


def is_draft(path: epath.Path) -> bool:
    return path.name.startswith(".") and path.name.endswith(_DRAFT)


@contextlib.contextmanager
def writing(path: epath.Path) -> Iterator[None]:
    """Turns a failure to write into a message."""
    try:
        with as_os_errors():
            yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


def _hidden(folder: epath.Path, label: str) -> epath.Path:
    """Inside the folder if it exists, as it may be a mount point, or its parent read-only."""
    return (folder if folder.is_dir() else folder.parent) / f".{folder.name}.{label}{_DRAFT}"


def _identity(path: epath.Path) -> object:
    """Equal for two names of one file: through a link, or in another letter case."""
    if is_remote(path):
        return path
    status = os.stat(path)
    return status.st_dev, status.st_ino
