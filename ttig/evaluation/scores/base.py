"""What a score is: it is shown a set of pictures block by block, and then sums them up."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from ttig.evaluation.classifier import Classifier
from ttig.metrics.estimates import Estimate
from ttig.text.edits import ColourWords

type Scores = dict[str, float | None]
type Found = Mapping[str, Estimate | float | None]


class Block(NamedTuple):
    """Up to a thousand samples, in order. No block depends on the batch size or the devices."""

    numbers: Int[np.ndarray, " N"]
    seen: Mapping[str, np.ndarray]  # A row for each sample, under each name in `Score.reads`.


class Column(NamedTuple):
    """How tables show a number, and when they warn of it."""

    heading: str
    scale: float = 1
    digits: int = 3
    is_shown: bool = True
    groups: int = 1  # If more, its NAME_std is the deviation over so many groups, as papers give it.
    least_real: float | None = None  # If the real photos get less, its judge has failed.
    chance: str | None = None  # So it has if they do not clearly beat their score of this name.

    def error(self, scores: Mapping[str, float | None], name: str) -> float | None:
        """The standard error."""
        stored = scores.get(f"{name}_std")
        return stored if stored is None or self.groups == 1 else stored / math.sqrt(self.groups - 1)


class Captions(NamedTuple):
    """Every sample's caption, as the judge reads it."""

    sentences: Float[np.ndarray, "N D"]
    image_id: Int[np.ndarray, " N"]
    wording: Int[np.ndarray, " N"]  # Equal for captions that the judge cannot tell apart.


class Context(Protocol):
    """What a score may ask of the evaluation. Each is worked out when first asked for."""

    @property
    def samples(self) -> int: ...

    @property
    def texts(self) -> Sequence[str]:
        """Each sample's caption, as typed."""

    @property
    def captions(self) -> Captions: ...

    @property
    def colour_words(self) -> ColourWords: ...

    @property
    def classifier(self) -> Classifier | None: ...

    @property
    def reference(self) -> Mapping[str, Float[np.ndarray, "N F"]]:
        """The "features" and the "inception" of each held-out photo among the samples."""


class Score:
    """A subclass defines `update` and `compute`. A new one is made for each set of pictures.

    Attributes:
        reads: What its blocks hold. "pixels" is uint8 [N, H, W, 3], and "objects" the masks, as booleans [N, H, W].
            `evaluation/observers.py` has the others. A score that reads a network that is switched off is null.
        real_split: The photos that get the same score, to stand beside the samples'. None if it needs a generator.
        columns: How tables show its numbers. By default, under their keys.
    """

    reads: ClassVar[tuple[str, ...]] = ("pixels", "objects")
    real_split: ClassVar[Literal["held-out", "train"] | None] = "held-out"
    columns: ClassVar[Mapping[str, Column]] = {}

    def __init__(self, context: Context) -> None:
        self.context = context

    def update(self, block: Block) -> None:
        """Adds to what it has seen.

        Args:
            block: The next samples.
        """
        raise NotImplementedError

    def compute(self) -> Found:
        """Sums up.

        Returns:
            Numbers by name, each alone or as an `Estimate` with its standard error. None if it cannot be had.
        """
        raise NotImplementedError


def groups_of(samples: int, groups: int) -> Int[np.ndarray, " samples"]:
    """Each sample's group, when they are cut into runs of about equal length."""
    ends = np.arange(groups + 1) * samples // groups
    return np.repeat(np.arange(groups), np.diff(ends))


def over_groups(name: str, values: Sequence[float] | np.ndarray) -> Found:
    """The mean and the deviation, for a column that has `groups`."""
    return {name: float(np.mean(values)), f"{name}_std": float(np.std(values))}
