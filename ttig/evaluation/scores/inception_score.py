"""The Inception Score: a mean and a deviation over ten groups of samples."""

from typing import ClassVar

from ttig.config import SCORE_GROUPS
from ttig.evaluation.scores.base import Block, Column, Context, Score, Scores, groups_of, mean_and_deviation
from ttig.metrics import distributions


class InceptionScore(Score):
    reads = ("inception",)
    columns: ClassVar = {"is": Column("IS ↑", digits=2)}

    def __init__(self, context: Context) -> None:
        self._classifier = context.classifier
        self._group_of = groups_of(context.samples, SCORE_GROUPS)
        self._sums = distributions.InceptionScore(SCORE_GROUPS, len(self._classifier.head) if self._classifier else 0)

    def update(self, block: Block) -> None:
        if self._classifier:
            self._sums.add(self._classifier.logits(block.seen["inception"]), self._group_of[block.numbers])

    def compute(self) -> Scores:
        return mean_and_deviation("is", list(self._sums.by_split()) if self._classifier else [])
