"""How often an image picks its own caption out of a hundred."""

import numpy as np
from jaxtyping import Bool, Float

DISTRACTORS = 99


def hit_chances(
    own: Float[np.ndarray, " N"], others: Float[np.ndarray, "N M"], related: Bool[np.ndarray, "N M"]
) -> Float[np.ndarray, " N"]:
    """For each image, the chance that its own caption's score beats 99 unrelated ones of the others.

    This is the exact expectation over all draws of the 99, so it needs no seed. With fewer unrelated
    captions than that, all of them compete. A tie is a miss.
    """
    candidates = np.sum(~related, axis=1, keepdims=True)
    beaten = np.sum(~related & (others < own[:, None]), axis=1, keepdims=True)
    drawn = np.arange(DISTRACTORS)
    draw_is_beaten = np.maximum(beaten - drawn, 0) / np.maximum(candidates - drawn, 1)
    return np.prod(draw_is_beaten, axis=1, where=drawn < candidates)
