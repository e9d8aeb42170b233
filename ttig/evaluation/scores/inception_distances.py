"""FID and KID from the held-out photos. KID is a mean over blocks, each against one of the reference's."""

import itertools
from typing import ClassVar

from ttig.evaluation.scores.base import Block, Column, Context, Score, Scores, mean_and_deviation
from ttig.metrics import distributions


class InceptionDistances(Score):
    reads = ("inception",)
    real_split = "train"
    columns: ClassVar = {"fid": Column("FID ↓", digits=1), "kid": Column("KID ×1000 ↓", 1000, 1)}

    def __init__(self, context: Context) -> None:
        self._reference = context.reference
        self._rivals = itertools.cycle(self._reference.blocks)
        self._moments = distributions.Moments.none(len(self._reference.moments.first))
        self._kids: list[float] = []

    def update(self, block: Block) -> None:
        features = block.seen["inception"]
        if self._reference.blocks and features.shape[1] and len(features) > 1:
            self._moments = self._moments.adding(features)
            self._kids.append(distributions.kid(features, next(self._rivals)))

    def compute(self) -> Scores:
        sets = self._moments, self._reference.moments
        full_rank = all(moments.samples > len(moments.first) for moments in sets)  # FID means nothing otherwise.
        return {"fid": distributions.fid(*sets) if full_rank else None, **mean_and_deviation("kid", self._kids)}
