"""The Inception Score: a mean and a deviation over ten groups of samples."""

from typing import ClassVar

from ttig.config import SCORE_GROUPS
from ttig.evaluation.scores.base import Block, Column, Context, Found, Score, groups_of, over_groups
from ttig.metrics import distributions


class InceptionScore(Score):
    reads = ("inception",)
    columns: ClassVar = {"is": Column("IS ↑", digits=2, groups=SCORE_GROUPS)}

    def __init__(self, context: Context) -> None:
        assert context.classifier
        self._classifier = context.classifier
        self._group_of = groups_of(context.samples, SCORE_GROUPS)
        self._sums = distributions.InceptionScore(SCORE_GROUPS, len(self._classifier.head))

    def update(self, block: Block) -> None:
        self._sums.add(self._classifier.logits(block.seen["inception"]), self._group_of[block.numbers])

    def compute(self) -> Found:
        return over_groups("is", self._sums.by_split())
