"""Which example fills each slot of each batch, and how it is augmented: a pure function of (seed, step)."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Picks(NamedTuple):
    example: Int[np.ndarray, " B"]
    caption: Int[np.ndarray, " B"]  # Modulo the photo's number of captions, which take turns by epoch.
    chance: Float[np.ndarray, "B 3"]  # Uniform in [0, 1): the crop's top and left, and the flip.

    def corners(self, room: Int[np.ndarray, "B 2"] | int) -> Int[np.ndarray, "B 2"]:
        """Each crop's top and left, if the photo is larger than the crop by so many pixels."""
        return np.floor(self.chance[:, :2] * (room + 1)).astype(int)

    @property
    def flips(self) -> Bool[np.ndarray, " B"]:
        return self.chance[:, 2] < 0.5

    def centred(self) -> "Picks":
        """Crops in the middle, and flips nothing."""
        return self._replace(chance=np.full_like(self.chance, 0.5))


def picks(seed: int, step: int, batch_size: int, examples: int) -> Picks:
    """Batches are consecutive slices of an endless sequence of shuffled epochs."""
    epochs, places = np.divmod(step * batch_size + np.arange(batch_size), examples)
    index = np.array([_shuffled(seed, epoch, examples)[place] for epoch, place in zip(epochs, places, strict=True)])
    chance = np.random.default_rng([seed, step, 1]).random((batch_size, 3))
    return Picks(index, epochs + index + seed, chance)


@functools.lru_cache(maxsize=4)
def _shuffled(seed: int, epoch: int, examples: int) -> Int[np.ndarray, " examples"]:
    return np.random.default_rng([seed, epoch, 2]).permutation(examples)
