"""Lists the files of a user's folder."""

import os
import posixpath
from collections.abc import Iterator

from etils import epath

from ttig.storage import files, folders

_DEPTH = 5
_PICTURES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".avif",
    ".heic",
    ".ppm",
    ".pgm",
)


def files_in(root: epath.Path) -> list[str]:
    """Their relative paths, in order. Hidden files, an archiver's litter and ttig's own folders are not the user's."""

    def below(relative: str, depth: int) -> Iterator[str]:
        entries = _entries(root / relative)
        if relative and folders.METADATA in entries:
            return
        for name, is_folder in sorted(entries.items()):
            path = posixpath.join(relative, name)
            if name.startswith(".") or name == "__MACOSX":
                continue
            if not is_folder:
                yield path
            elif depth < _DEPTH:
                yield from below(path, depth + 1)

    return list(below("", 0))


def is_picture(name: str) -> bool:
    return name.lower().endswith(_PICTURES)


def captions_in(path: epath.Path) -> list[str]:
    """A text file has one on each line."""
    return [line.strip() for line in files.read_text(path).splitlines() if line.strip()]


def _entries(folder: epath.Path) -> dict[str, bool]:
    """Whether each is a folder. epath would ask the disk again for each."""
    if files.is_remote(folder):
        _, subfolders, names = next(folder.walk())
        return dict.fromkeys(names, False) | {name.rstrip("/"): True for name in subfolders}
    with os.scandir(folder) as entries:
        return {entry.name: entry.is_dir() for entry in entries}
