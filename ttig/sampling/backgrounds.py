"""The photo recipe matches captions with objects alone, so a background gets its colour by search."""

import itertools
from typing import Any

import numpy as np
from jaxtyping import UInt8

from ttig.metrics import colours
from ttig.sampling.sampler import Sampler, Scene

_SEARCHED_SEEDS = 12


def paint(sampler: Sampler, scene: Scene, wanted: set[str], segmentation: Any) -> UInt8[np.ndarray, "H W 3"]:
    """The first picture with a wanted colour there, of several seeds and of the mask's negative. Or the scene's own."""
    seeds: Any = scene.seed + np.arange(_SEARCHED_SEEDS, dtype=np.uint32)
    tries = itertools.product(seeds, (segmentation, np.uint8(segmentation == 0)))
    pictures = (sampler.sample([scene._replace(segmentation=layout, seed=seed)])[0] for seed, layout in tries)
    own = next(pictures)
    if not wanted:
        return own
    candidates = itertools.chain([own], pictures)
    return next((each for each in candidates if colours.commonest(each, segmentation == 0) in wanted), own)
