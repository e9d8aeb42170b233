"""Prints scores as Markdown tables."""

import re
from collections.abc import Iterable, Sequence

from ttig.evaluation.scores import SCORES, Column
from ttig.runtime import hosts
from ttig.storage.results import Line


def columns_of(results: Iterable[Line]) -> dict[str, Column]:
    """Those of the scores in these lines. A number with no column of its own gets a plain one."""
    known = {name: column for score in SCORES.values() for name, column in score.columns.items()}
    present = [name for line in results for name in line["scores"] if not name.endswith("_std")]
    columns = known | {name: Column(escaped(name)) for name in present if name not in known}
    return {name: column for name, column in columns.items() if column.is_shown and name in present}


def cell(column: Column, mean: float | None, spread: float | None = None) -> str:
    numbers = [f"{value * column.scale:.{column.digits}f}" for value in (mean, spread) if value is not None]
    return " ± ".join(numbers) or "n/a"


def print_result(line: Line, is_best: bool) -> None:
    verdict = ", the best so far" if is_best else ""
    hosts.say(f"\nStep {line['step']:,}{verdict}:\n{one_result(line)}\n")


def one_result(line: Line) -> str:
    rows = [
        [column.heading, *(cell(column, line[of].get(name), line[of].get(f"{name}_std")) for of in ("scores", "real"))]
        for name, column in columns_of([line]).items()
    ]
    notes = [describe(line["protocol"])]
    if line["protocol"]["network"] and not line["scores"]["fid"]:
        notes.append("FID needs over 2,048 samples and held-out photos.")
    return "\n".join([markdown(["", "generated", "real photos"], rows), "", *notes])


def describe(protocol: Line) -> str:
    return f"{protocol['samples']:,} samples; {protocol['network'] or 'no Inception'}; judge: {protocol['judge']}."


def markdown(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def escaped(text: str) -> str:
    """Keeps a name from ending its cell or turning into markup. An underscore inside a word is harmless."""
    return re.sub(r"[\\|*`<>\[\]&~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
