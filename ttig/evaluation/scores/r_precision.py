"""R-precision: how often the judge finds a picture nearer to its own caption than to 99 others."""

from typing import ClassVar

import numpy as np

from ttig.config import SCORE_GROUPS
from ttig.evaluation.scores.base import Block, Captions, Column, Context, Found, Score, groups_of, over_groups
from ttig.metrics import retrieval

_RIVAL_CAPTIONS = 5_000


class RPrecision(Score):
    reads = ("judge",)
    columns: ClassVar = {
        "r_precision": Column("R-precision % ↑", 100, 1, groups=SCORE_GROUPS, chance="shuffled_r_precision"),
        "shuffled_r_precision": Column("shuffled R-precision %", 100, 1, groups=SCORE_GROUPS),
    }

    def __init__(self, context: Context) -> None:
        self._captions = context.captions
        self._group_of = groups_of(context.samples, SCORE_GROUPS)
        self._hits = {name: np.zeros(SCORE_GROUPS) for name in self.columns}

    def update(self, block: Block) -> None:
        own = Captions(*(column[block.numbers] for column in self._captions))
        rivals = Captions(*(column[:_RIVAL_CAPTIONS] for column in self._captions))
        related = (own.image_id[:, None] == rivals.image_id) | (own.wording[:, None] == rivals.wording)
        seen = block.seen["judge"]
        for name, looks in (("r_precision", seen), ("shuffled_r_precision", np.roll(seen, 1, axis=0))):
            hits = retrieval.hit_chances(np.vecdot(looks, own.sentences), looks @ rivals.sentences.T, related)
            np.add.at(self._hits[name], self._group_of[block.numbers], hits)

    def compute(self) -> Found:
        sizes = np.bincount(self._group_of)
        return {key: x for name, hits in self._hits.items() for key, x in over_groups(name, hits / sizes).items()}
