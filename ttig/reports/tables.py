"""Prints scores as Markdown tables."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ttig.runtime import hosts
from ttig.storage.results import Line


class Metric(NamedTuple):
    heading: str
    scale: float = 1
    digits: int = 3

    def show(self, mean: float | None, spread: float | None = None) -> str:
        numbers = [f"{value * self.scale:.{self.digits}f}" for value in (mean, spread) if value is not None]
        return " ± ".join(numbers) or "n/a"


METRICS = {
    "is": Metric("IS ↑", digits=2),
    "r_precision": Metric("R-precision % ↑", 100, 1),
    "fid": Metric("FID ↓", digits=1),
    "kid": Metric("KID ×1000 ↓", 1000, 1),
    "mask_iou": Metric("mask IoU ↑"),
    "shuffled_mask_iou": Metric("shuffled IoU"),
    "leak": Metric("leak ↓"),
    "background_change": Metric("background change ↓"),
    "diversity": Metric("diversity"),
}


def print_result(line: Line, is_best: bool) -> None:
    verdict = ", the best so far" if is_best else ""
    hosts.say(f"\nStep {line['step']:,}{verdict}:\n{one_result(line)}\n")


def one_result(line: Line) -> str:
    rows = [
        [metric.heading, *(metric.show(line[of].get(name), line[of].get(f"{name}_std")) for of in ("scores", "real"))]
        for name, metric in METRICS.items()
    ]
    protocol = line["protocol"]
    too_few = "\nFID needs over 2,048 samples and held-out photos." * bool(
        protocol["network"] and not line["scores"]["fid"]
    )
    return f"{markdown(['', 'generated', 'real photos'], rows)}\n\n{describe(protocol)}{too_few}"


def describe(protocol: Line) -> str:
    return f"{protocol['samples']:,} samples; {protocol['network'] or 'no Inception'}; judge: {protocol['judge']}."


def markdown(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def escaped(text: str) -> str:
    """Keeps a name from ending its cell or turning into markup. An underscore inside a word is harmless."""
    return re.sub(r"[\\|*`<>\[\]&~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
