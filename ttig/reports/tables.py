"""Prints scores as Markdown tables."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from ttig.evaluation.scores import SCORES, Column
from ttig.runtime import hosts
from ttig.storage import results
from ttig.storage.results import Line

_PAPERS_SAMPLES = 30_000


def columns_of(lines: Iterable[Line]) -> dict[str, Column]:
    """Those of the scores in these lines. A number with no column of its own gets a plain one."""
    known = {name: column for score in SCORES.values() for name, column in score.columns.items()}
    present = [name for line in lines for name in line["scores"] if not name.endswith("_std")]
    columns = known | {name: Column(escaped(name)) for name in present if name not in known}
    return {name: column for name, column in columns.items() if column.is_shown and name in present}


def cell(column: Column, mean: float | None, spread: float | None = None) -> str:
    numbers = [f"{value * column.scale:.{column.digits}f}" for value in (mean, spread) if value is not None]
    return " ± ".join(numbers) or "n/a"


def is_within_error(difference: float, *errors: float) -> bool:
    """Whether chance alone would often give two estimates this difference: it is at most two standard errors."""
    return abs(difference) <= 2 * math.hypot(*errors)


def print_result(line: Line, is_best: bool) -> None:
    verdict = ", the best so far" if is_best else ""
    hosts.say(f"\nStep {line['step']:,}{verdict}:\n{one_result(line)}\n")


def one_result(line: Line) -> str:
    rows = []
    for name, column in columns_of([line]).items():
        if line["scores"][name] is not None:
            sides = line["scores"], line["real"]
            rows.append([column.heading, *(cell(column, side.get(name), column.error(side, name)) for side in sides)])
    table = markdown(["", "generated", "real photos"], rows)
    return "\n".join([table, "", describe(line["protocol"]), *caveats(line)])


def describe(protocol: Line) -> str:
    networks = ", ".join(filter(None, [protocol.get("features"), protocol["network"]])) or "no network"
    return (
        f"{protocol['samples']:,} samples of {results.split_of(protocol)}, seed {protocol['seed']}; {networks}; "
        f"judge: {protocol['judge'] or 'none'}. The data set has {protocol['data']}."
    )


def describe_choice(lines: Sequence[Line]) -> str:
    """`lines` are those that chose the best step."""
    heading = columns_of(lines)[str(results.criterion(lines[0]))].heading
    steps = len({line["step"] for line in lines})
    return f"The best is chosen by {heading}, among the steps ({steps}) scored with {describe(lines[0]['protocol'])}"


def caveats(line: Line) -> list[str]:
    """Each reason not to take a score at face value."""
    columns, notes = columns_of([line]), []
    for name, column in columns.items():
        if line["scores"][name] is not None and (reason := _why_unreliable(name, column, line["real"])):
            notes.append(f"{_plain(column)} is unreliable here: {reason}.")
    if tainted := [_plain(columns[name]) for name in line.get("not_independent", []) if name in columns]:
        notes.append(f"These may flatter, as their network helped to train the generator: {', '.join(tainted)}.")
    has_frechet = any(line["scores"].get(name) is not None for name in ("fd", "fid"))
    if has_frechet and line["protocol"]["samples"] < _PAPERS_SAMPLES:
        notes.append("FD and FID are higher with fewer samples, so they compare only at equal counts.")
    return notes


def _why_unreliable(name: str, column: Column, real: Mapping[str, float | None]) -> str | None:
    """A judge that fails on the real photos cannot tell good samples from bad."""
    value, chance = real.get(name), real.get(column.chance or "")
    if value is None:
        return None
    if column.least_real is not None and value < column.least_real:
        return f"even the real photos get only {cell(column, value)}"
    errors = [column.error(real, each) or 0 for each in (name, column.chance or "")]
    if chance is not None and is_within_error(max(value - chance, 0), *errors):
        return f"the real photos get {cell(column, value)}, which is not clearly above chance, {cell(column, chance)}"
    return None


def _plain(column: Column) -> str:
    return re.sub(r" (%|×1000|↑|↓)", "", column.heading)


def markdown(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def escaped(text: str) -> str:
    """Keeps a name from ending its cell or turning into markup. An underscore inside a word is harmless."""
    return re.sub(r"[\\|*`<>\[\]&~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
