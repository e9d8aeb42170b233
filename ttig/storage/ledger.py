"""Remembers what a command wrote into a folder, so that it can replace its own files and never a user's."""

import hashlib
from collections.abc import Iterable

from etils import epath

from ttig.errors import UserError
from ttig.storage import folders

_FILE = ".written.json"


class Ledger:
    """Names are relative to the folder."""

    def __init__(self, folder: epath.Path) -> None:
        self._folder = folder
        self._hashes: dict[str, list[str]] = folders.read_json(folder / _FILE) if (folder / _FILE).exists() else {}

    def require_own(self, names: Iterable[str]) -> None:
        """Each file must be absent, or as it was written."""
        for name in names:
            path = self._folder / name
            if path.exists() and (path.is_dir() or _hash(path.read_bytes()) not in self._hashes.get(name, [])):
                raise UserError(
                    f"{path} was not written by this command, or has been changed since. "
                    "Move it away, name another --workdir, or add --overwrite."
                )

    def write(self, name: str, content: bytes) -> None:
        """The entry comes first and keeps the earlier hashes, so that either file is known after a crash."""
        self._hashes[name] = sorted({*self._hashes.get(name, []), _hash(content)})
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        folders.write_json(self._folder / _FILE, self._hashes)
        folders.write_bytes(self._folder / name, content)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
