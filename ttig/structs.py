"""The arrays that pass between layers.

Axes: B batch, H W pixels, C channels, T words, R regions, D text width.
"""

from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float, Int, UInt8

Params = Any
"""A nested dict of arrays, keyed by layer name."""

Scalar = Float[Array, ""]

PADDING_ID = 0


class Batch(NamedTuple):
    """Training examples: NumPy arrays on the host, sharded along B on the devices."""

    image: UInt8[Array, "B H W 3"]
    segmentation: UInt8[Array, "B H W"]  # Class ids; 0 is the background.
    word_ids: Int[Array, "B T"]
    image_id: Int[Array, " B"]


class Words(NamedTuple):
    """A caption's words, each on its own."""

    vectors: Float[Array, "*B T E"]
    word_mask: Bool[Array, "*B T"]  # False on padding.


class Text(NamedTuple):
    words: Float[Array, "B T D"]
    sentence: Float[Array, "B D"]
    word_mask: Bool[Array, "B T"]  # False on padding.


class ImageFeatures(NamedTuple):
    regions: Float[Array, "B R D"] | None
    overall: Float[Array, "B D"]
    pyramid: tuple[Float[Array, "B _ _ _"], ...] = ()  # The backbone's own maps.
    pooled: Float[Array, "B 2 F"] | None = None  # Their means over the objects and over the background.


class Maps(NamedTuple):
    """What an image encoder's backbone computes."""

    grid: Float[Array, "B H W C"]  # The map that DAMSM's regions come from.
    pooled: Float[Array, "B F"]
    pyramid: tuple[Float[Array, "B _ _ _"], ...]  # Fine to coarse.


class Noise(NamedTuple):
    z: Float[Array, "B Z"]
    epsilon: Float[Array, "B E"] | None = None  # For the paper's conditioning augmentation.
    grains: tuple[Float[Array, "B _ _ 1"], ...] = ()  # For each pixel of each of the styled generator's blocks.


class Generated(NamedTuple):
    images: tuple[Float[Array, "B _ _ 3"], ...]  # One per stage, coarse to fine, in [-1, 1].
    mean: Float[Array, "B E"] | None = None  # These two are of conditioning augmentation.
    log_variance: Float[Array, "B E"] | None = None
