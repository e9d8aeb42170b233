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
_CRITERIA = {"fd": -1, "kid": -1, "r_precision": 1}  # In order of preference, with the sign of what is better.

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


def split_of(protocol: Mapping[str, Any]) -> str:
    return protocol.get("split", "val").split(",")[0]


def criterion(line: Line) -> str | None:
    """The score that ranks lines like this one. None if they choose nothing, as those of the test split."""
    at_hand = [name for name in _CRITERIA if line["scores"].get(name) is not None]
    return at_hand[0] if at_hand and split_of(line["protocol"]) == "val" else None


def merit(line: Line) -> float:
    """Higher is better."""
    name = criterion(line)
    assert name
    return _CRITERIA[name] * line["scores"][name]


def choosing(workdir: epath.Path) -> list[Line]:
    """The lines of the one protocol under which the best step is chosen, so that a quick look changes nothing."""
    trained_on = folders.read_metadata(workdir, folders.Kind.RUN)["fingerprints"]["data"]
    by_protocol: dict[str, list[Line]] = {}
    for line in filter(criterion, read(workdir)):
        by_protocol.setdefault(protocol_key(line), []).append(line)

    def rank(lines: list[Line]) -> tuple[int, ...]:
        protocol, steps = lines[0]["protocol"], len({line["step"] for line in lines})
        return protocol["data"] == trained_on, steps > 1, criterion(lines[0]) == "fd", protocol["samples"], steps

    return max(by_protocol.values(), key=rank, default=[])  # Of equals, the earliest.


def keep_if_best(workdir: epath.Path, line: Line, generator: Params) -> bool:
    """Compares with the best of the lines that were scored as this one was."""
    file = _best_file(workdir, line)
    if not criterion(line):
        return False
    if file.exists() and _read_best(file).merit > merit(line):
        return False
    file.parent.mkdir(exist_ok=True)
    folders.write_weights(file, Best(line["step"], merit(line), generator)._asdict())
    return True


def best(workdir: epath.Path) -> Best | None:
    lines = choosing(workdir)
    return _read_best(_best_file(workdir, lines[0])) if lines else None


def kept(workdir: epath.Path) -> Iterator[Best]:
    """The best under each protocol."""
    return map(_read_best, (workdir / "best").glob("*.safetensors"))


def best_steps(workdir: epath.Path) -> set[int]:
    """One for each protocol. A damaged file must not stop training, and best/ has their generators in any case."""
    with contextlib.suppress(UserError, KeyError, TypeError):
        ranked = filter(criterion, read(workdir))
        return set({protocol_key(line): line["step"] for line in sorted(ranked, key=merit)}.values())
    return set()


def _read_best(file: epath.Path) -> Best:
    stored = folders.read_weights(file)
    return Best(int(stored["step"]), float(stored["merit"]), stored["generator"])


def _best_file(workdir: epath.Path, line: Line) -> epath.Path:
    return workdir / "best" / f"{protocol_key(line)}.safetensors"
