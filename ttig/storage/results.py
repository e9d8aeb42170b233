"""What `evaluate` adds to a run: results.jsonl, and a copy of the best generator under each protocol."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import filelock
from etils import epath

from ttig.errors import UserError
from ttig.storage import files, folders
from ttig.structs import Params

FILE = "results.jsonl"
_FORMAT_VERSION = 1  # Of its lines.

Line = dict[str, Any]
"""{"step", "weights", "protocol", "pos_filter", "scores", "real"}. Scores compare only under one protocol."""


class Best(NamedTuple):
    step: int
    merit: float  # Higher is better.
    generator: Params


def read(workdir: epath.Path) -> list[Line]:
    if not (workdir / FILE).exists():
        return []
    try:
        return [json.loads(line) for line in (workdir / FILE).read_bytes().splitlines() if line.strip()]
    except ValueError as error:
        raise UserError(f"{workdir / FILE} has a line that is not JSON ({error}). Remove that line.") from error


def append(workdir: epath.Path, line: Line) -> None:
    """Rewrites the file, as a full disk would cut an appended line short."""
    with contextlib.nullcontext() if files.is_remote(workdir) else filelock.FileLock(workdir / f".{FILE}.lock"):
        lines = (workdir / FILE).read_bytes().splitlines() if (workdir / FILE).exists() else []
        lines.append(json.dumps({"format_version": _FORMAT_VERSION, **line}, allow_nan=False).encode())
        files.write(workdir / FILE, b"\n".join(lines) + b"\n")


def key(settings: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]


def protocol_key(line: Line) -> str:
    """Equal for lines that were scored alike."""
    return key(line["protocol"] | {"pos_filter": line["pos_filter"]})


def keep_if_best(workdir: epath.Path, line: Line, candidate: Best) -> bool:
    """Compares with the best of the lines that were scored as this one was."""
    file = _best_file(workdir, line)
    if file.exists() and _read_best(file).merit > candidate.merit:
        return False
    file.parent.mkdir(exist_ok=True)
    folders.write_weights(file, candidate._asdict())
    return True


def kept(workdir: epath.Path) -> Iterator[Best]:
    """The best under each protocol, starting with the one that was used last."""
    files = dict.fromkeys(_best_file(workdir, line) for line in reversed(read(workdir)))
    return (_read_best(file) for file in files if file.exists())


def best_steps(workdir: epath.Path) -> set[int]:
    return {_read_best(file).step for file in (workdir / "best").glob("*.safetensors")}


def _read_best(file: epath.Path) -> Best:
    stored = folders.read_weights(file)
    return Best(int(stored["step"]), float(stored["merit"]), stored["generator"])


def _best_file(workdir: epath.Path, line: Line) -> epath.Path:
    return workdir / "best" / f"{protocol_key(line)}.safetensors"
