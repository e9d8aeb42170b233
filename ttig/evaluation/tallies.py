"""Shows blocks of pictures to a list of scores, and collects their numbers."""

import math
from collections.abc import Iterable, Sequence

from ttig.errors import UserError
from ttig.evaluation.scores.base import Block, Score, Scores
from ttig.metrics.estimates import Estimate


def read_by(scores: Iterable[Score | type[Score]]) -> set[str]:
    return {name for score in scores for name in score.reads}


def summed_up(scores: Sequence[Score], blocks: Iterable[Block]) -> Scores:
    """An estimate's error is stored as NAME_std."""
    for block in blocks:
        for score in scores:
            score.update(block)
    numbers: Scores = {}
    for score in scores:
        for name, found in score.compute().items():
            if name in numbers:
                raise UserError(f"Two scores both give {name!r}. Give yours another name.")
            if isinstance(found, Estimate):
                numbers |= {name: _plain(found.value), f"{name}_std": _plain(found.error)}
            else:
                numbers[name] = _plain(found)
    return numbers


def _plain(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None
