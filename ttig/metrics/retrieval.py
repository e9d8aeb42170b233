"""How often an image picks its own caption out of a hundred."""

import numpy as np
from jaxtyping import Bool, Float

DISTRACTORS = 99


def retrieval_rate(scores: Float[np.ndarray, "N N"], related: Bool[np.ndarray, "N N"]) -> float:
    """The share of images (rows) whose own caption (the diagonal) beats 99 unrelated ones.

    This is the exact expectation over all draws of the 99, so it needs no seed. With fewer unrelated
    captions than that, all of them compete. A tie is a miss.
    """
    candidates = np.sum(~related, axis=1, keepdims=True)
    beaten = np.sum(~related & (scores < np.diagonal(scores)[:, None]), axis=1, keepdims=True)
    drawn = np.arange(DISTRACTORS)
    draw_is_beaten = np.maximum(beaten - drawn, 0) / np.maximum(candidates - drawn, 1)
    return float(np.prod(draw_is_beaten, axis=1, where=drawn < candidates).mean())
