"""Adds up the scores of one set of pictures, in memory that does not grow with the set."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from ttig.config import SCORE_GROUPS
from ttig.evaluation.classifier import Classifier
from ttig.metrics import distributions, masked, retrieval

KID_BLOCK = 1_000

_KEPT_KID_BLOCKS = 5
_RIVAL_CAPTIONS = 5_000

Scores = dict[str, float | None]


class Seen(NamedTuple):
    """What the networks make of some pictures."""

    features: Float[np.ndarray, "N F"]  # Inception's. F is 0 without one.
    overall: Float[np.ndarray, "N D"]  # The judge's.
    found: Bool[np.ndarray, "N H W"]  # The segmenter's objects.
    objects: Bool[np.ndarray, "N H W"]  # The masks'.


class Captions(NamedTuple):
    """Every sample's caption, as the judge reads it."""

    sentences: Float[np.ndarray, "N D"]
    image_id: Int[np.ndarray, " N"]
    wording: Int[np.ndarray, " N"]  # Equal for captions that the judge cannot tell apart.


class Reference(NamedTuple):
    """What FID and KID need of the real photos."""

    moments: distributions.Moments
    blocks: list[Float[np.ndarray, "_ F"]]

    @classmethod
    def empty(cls, width: int) -> "Reference":
        return cls(distributions.Moments.none(width), [])

    def adding(self, features: Float[np.ndarray, "N F"]) -> "Reference":
        if len(features) < 2:
            return self
        return Reference(self.moments.adding(features), [*self.blocks, features][:_KEPT_KID_BLOCKS])


def in_blocks(batches: Iterable[Seen], count: int) -> Iterator[tuple[Int[np.ndarray, " N"], Seen]]:
    """The first `count` samples and their numbers, in equal blocks whatever the batch size."""
    rows = itertools.chain.from_iterable(zip(*batch, strict=True) for batch in batches)
    for numbers in np.array_split(np.arange(count), math.ceil(count / KID_BLOCK)):
        yield numbers, Seen(*map(np.stack, zip(*itertools.islice(rows, len(numbers)), strict=True)))


class Distance:
    """FID and KID from the reference. KID is a mean over blocks, each against one of the reference's."""

    def __init__(self, reference: Reference) -> None:
        self._reference, self._blocks = reference, itertools.cycle(reference.blocks)
        self._moments = distributions.Moments.none(len(reference.moments.first))
        self._kids: list[float] = []

    def add(self, features: Float[np.ndarray, "N F"]) -> None:
        if self._reference.blocks and features.shape[1] and len(features) > 1:
            self._moments = self._moments.adding(features)
            self._kids.append(distributions.kid(features, next(self._blocks)))

    def scores(self) -> Scores:
        sets = self._moments, self._reference.moments
        full_rank = all(moments.samples > len(moments.first) for moments in sets)  # FID means nothing otherwise.
        fid = distributions.fid(*sets) if full_rank else None
        return {"fid": fid, **_mean_and_deviation("kid", self._kids)}


class Tally:
    """The scores that need no reference."""

    def __init__(self, captions: Captions, classifier: Classifier | None) -> None:
        self._captions, self._classifier = captions, classifier
        count = len(captions.image_id)
        self._group_of = np.repeat(
            np.arange(SCORE_GROUPS), np.diff(np.arange(SCORE_GROUPS + 1) * count // SCORE_GROUPS)
        )
        self._inception = distributions.InceptionScore(SCORE_GROUPS, len(classifier.head) if classifier else 0)
        self._hits = np.zeros(SCORE_GROUPS)
        self._ious: dict[str, list[float]] = {"mask_iou": [], "shuffled_mask_iou": []}

    def add(self, numbers: Int[np.ndarray, " N"], seen: Seen) -> None:
        if self._classifier:
            self._inception.add(self._classifier.logits(seen.features), self._group_of[numbers])
        own = Captions(*(column[numbers] for column in self._captions))
        rivals = Captions(*(column[:_RIVAL_CAPTIONS] for column in self._captions))
        related = (own.image_id[:, None] == rivals.image_id) | (own.wording[:, None] == rivals.wording)
        hits = retrieval.hit_chances(np.vecdot(seen.overall, own.sentences), seen.overall @ rivals.sentences.T, related)
        np.add.at(self._hits, self._group_of[numbers], hits)
        self._ious["mask_iou"].extend(masked.iou(seen.found, seen.objects))
        self._ious["shuffled_mask_iou"].extend(masked.iou(seen.found, np.roll(seen.objects, 1, axis=0)))

    def scores(self) -> Scores:
        return {
            **_mean_and_deviation("is", list(self._inception.by_split()) if self._classifier else []),
            **_mean_and_deviation("r_precision", list(self._hits / np.bincount(self._group_of))),
            **{name: float(np.mean(values)) if values else None for name, values in self._ious.items()},
        }


def _mean_and_deviation(name: str, values: list[float]) -> Scores:
    return {
        name: float(np.mean(values)) if values else None,
        f"{name}_std": float(np.std(values)) if len(values) > 1 else None,
    }
