"""Remembers what a command wrote into a folder, so that it can replace its own files and never a user's."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator, Sequence

from etils import epath

from ttig.errors import UserError
from ttig.storage import files, folders

_FILE = ".written.json"


class Ledger:
    """`names` are the command's files, relative to the folder, in the order in which they are to be replaced."""

    def __init__(self, folder: epath.Path, names: Sequence[str], overwrite: bool) -> None:
        self._folder, self._names, self._overwrite = folder, names, overwrite

    def require_own(self) -> None:
        """Each file must be absent, or as it was written."""
        hashes = self._hashes()
        for name in self._names:
            path = self._folder / name
            if path.is_dir() or (path.parent.exists() and not path.parent.is_dir()):
                raise UserError(f"{path} cannot be written, as a folder or file is in its way. Move that away.")
            if path.exists() and not self._overwrite and _hash(path.read_bytes()) not in hashes.get(name, []):
                raise UserError(
                    f"{path} was not written by this command, or has been changed since. "
                    "Move it away, or add --overwrite."
                )

    @contextlib.contextmanager
    def replacing(self) -> Iterator[epath.Path]:
        """Yields a folder in which to write the files. They then take the old ones' place."""
        with tempfile.TemporaryDirectory() as temporary:
            yield epath.Path(temporary)
            drafts = {name: epath.Path(temporary, name) for name in self._names}
            contents = {name: draft.read_bytes() for name, draft in drafts.items() if draft.exists()}
        self.require_own()
        # The entries come first and keep the earlier hashes, so that either file is known after a crash.
        hashes = self._hashes()
        for name, content in contents.items():
            hashes[name] = sorted({*hashes.get(name, []), _hash(content)})
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        folders.write_json(self._folder / _FILE, hashes)
        for name, content in contents.items():
            files.write(self._folder / name, content)

    def _hashes(self) -> dict[str, list[str]]:
        return folders.read_json(self._folder / _FILE) if (self._folder / _FILE).exists() else {}


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
