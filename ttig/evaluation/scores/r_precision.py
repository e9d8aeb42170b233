"""R-precision: how often the judge finds a picture nearer to its own caption than to 99 others."""

from typing import ClassVar

import numpy as np

from ttig.config import SCORE_GROUPS
from ttig.evaluation.scores.base import Block, Captions, Column, Context, Score, Scores, groups_of, mean_and_deviation
from ttig.metrics import retrieval

_RIVAL_CAPTIONS = 5_000


class RPrecision(Score):
    reads = ("judge",)
    columns: ClassVar = {"r_precision": Column("R-precision % ↑", 100, 1)}

    def __init__(self, context: Context) -> None:
        self._captions = context.captions
        self._group_of = groups_of(context.samples, SCORE_GROUPS)
        self._hits = np.zeros(SCORE_GROUPS)

    def update(self, block: Block) -> None:
        looks = block.seen["judge"]
        own = Captions(*(column[block.numbers] for column in self._captions))
        rivals = Captions(*(column[:_RIVAL_CAPTIONS] for column in self._captions))
        related = (own.image_id[:, None] == rivals.image_id) | (own.wording[:, None] == rivals.wording)
        hits = retrieval.hit_chances(np.vecdot(looks, own.sentences), looks @ rivals.sentences.T, related)
        np.add.at(self._hits, self._group_of[block.numbers], hits)

    def compute(self) -> Scores:
        return mean_and_deviation("r_precision", list(self._hits / np.bincount(self._group_of)))
