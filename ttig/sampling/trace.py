"""What `Model.trace` returns."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image


class Trace(NamedTuple):
    """How one image came about."""

    stages: list[UInt8[np.ndarray, "_ _ 3"]]  # Coarse to fine.
    attention: list[tuple[str, Float[np.ndarray, "_ _"]]]  # Each kept word's share of the finest attention map.
    first_features: Float[np.ndarray, "_ _ C"]  # What the first stage passes on.

    def attention_pictures(self) -> list[tuple[str, UInt8[np.ndarray, "H W 3"]]]:
        """For each word, the image dimmed, and lit by that word's share."""
        picture, lit = self.stages[-1], []
        for word, weights in self.attention:
            share = np.asarray(Image.fromarray(weights).resize(picture.shape[:2], Image.Resampling.BILINEAR))
            lit.append((word, (0.25 * picture + 0.75 * 255 * share[..., None]).astype(np.uint8)))
        return lit
