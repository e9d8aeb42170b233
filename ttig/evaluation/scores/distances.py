"""How far the pictures are, as a set, from the held-out photos."""

from typing import ClassVar

import numpy as np

from ttig.evaluation.scores.base import Block, Column, Context, Found, Score
from ttig.metrics import distributions, estimates


class _Distances(Score):
    """Gathers the one thing that it reads. The real photos' score is that of as many training photos."""

    real_split = "train"

    def __init__(self, context: Context) -> None:
        (self._name,) = self.reads
        self._photos = context.reference[self._name]
        self._blocks: list[np.ndarray] = []

    def update(self, block: Block) -> None:
        self._blocks.append(block.seen[self._name])

    def compute(self) -> Found:
        pictures = np.concatenate(self._blocks)
        is_enough = min(len(pictures), len(self._photos)) >= distributions.LEAST_SAMPLES
        return self._compare(pictures, self._photos) if is_enough else {}

    def _compare(self, pictures: np.ndarray, photos: np.ndarray) -> Found:
        raise NotImplementedError


class FeatureDistances(_Distances):
    reads = ("features",)
    columns: ClassVar = {
        "fd": Column("FD ↓", digits=1),
        "kd": Column("KD ↓", digits=2),
        "precision": Column("precision % ↑", 100, 1),
        "recall": Column("recall % ↑", 100, 1),
    }

    def _compare(self, pictures: np.ndarray, photos: np.ndarray) -> Found:
        return {
            "fd": distributions.frechet_distance(pictures, photos),
            "kd": distributions.kernel_distance(pictures, photos),
            "precision": estimates.rate(distributions.covered(pictures, by=photos)),
            "recall": estimates.rate(distributions.covered(photos, by=pictures)),
        }


class InceptionDistances(_Distances):
    reads = ("inception",)
    columns: ClassVar = {"fid": Column("FID ↓", digits=1), "kid": Column("KID ×1000 ↓", 1000, 1)}

    def _compare(self, pictures: np.ndarray, photos: np.ndarray) -> Found:
        return {
            "fid": distributions.frechet_distance(pictures, photos),
            "kid": distributions.kernel_distance(pictures, photos),
        }
