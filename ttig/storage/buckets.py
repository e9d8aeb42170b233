"""Moves folders between this host and a bucket, for the libraries that want a local disk."""

import uuid
from pathlib import Path

import filelock
from etils import epath

from ttig.runtime import hosts
from ttig.storage import files


def copy_tree(source: epath.Path, target: epath.Path, last: str = "") -> None:
    """Copies a folder's files. The one named `last` arrives after all the others."""
    target.mkdir(parents=True, exist_ok=True)
    for entry in sorted(source.iterdir(), key=lambda entry: entry.name == last):
        if entry.is_dir():
            copy_tree(entry, target / entry.name, last)
        else:
            entry.copy(target / entry.name, overwrite=True)


def local_copy(folder: epath.Path, contents: str) -> epath.Path:
    """A local folder itself, or this host's copy of a remote one. `contents` names what it holds, to fetch it once."""
    if not files.is_remote(folder):
        return folder
    copy: Path = hosts.cache_folder() / "copies" / uuid.uuid5(uuid.NAMESPACE_URL, contents).hex
    with filelock.FileLock(copy.with_suffix(".lock")):  # A GPU node runs one process for each of its devices.
        if not copy.exists():
            copy_tree(folder, epath.Path(copy.with_suffix(".incomplete")))
            copy.with_suffix(".incomplete").rename(copy)
    return epath.Path(copy)
