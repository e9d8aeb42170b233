"""The weights and the batch that both sides of a benchmark get. They are random: speed does not depend on them."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from ttig.config import Config
from ttig.structs import Batch, Params
from ttig.training.planning import VOCABULARY_SIZE, AbstractStep


class Workload(NamedTuple):
    generator: Params
    batch_stats: Params
    discriminators: Params
    frozen: Any
    batch: Batch


def draw(config: Config) -> Workload:
    rng, shapes = np.random.default_rng(0), AbstractStep(config)

    def fill(path: jax.tree_util.KeyPath, shape: jax.ShapeDtypeStruct) -> np.ndarray:
        """Keeps activations near 1, as denormal or infinite ones would change the time."""
        name = jax.tree_util.keystr(path[-1:], simple=True)
        values = rng.random(shape.shape, np.float32) - 0.5
        values *= math.sqrt(18 / math.prod(shape.shape[:-1])) if name == "kernel" else 0.2
        return values + 1 if name in ("scale", "variance", "deviation") else values

    state, count, words = shapes.state, config.train.batch_size, config.train.max_words
    weights = state.generator.params, state.ema["batch_stats"], state.discriminators.params, shapes.frozen
    size = config.generator.image_size
    radii = rng.uniform(0, size / 2, (count, 1, 1)) * (np.arange(count) > 0)[:, None, None]  # One mask is empty.
    lengths = rng.integers(1, words + 1, (count, 1))
    batch = (
        rng.integers(0, 256, (count, size, size, 3), np.uint8),
        np.uint8(np.hypot(*np.ogrid[-size // 2 : size // 2, -size // 2 : size // 2]) < radii),
        np.int32(rng.integers(1, VOCABULARY_SIZE, (count, words)) * (np.arange(words) < lengths)),
        np.maximum(np.arange(count, dtype=np.int32), 1),  # Two examples share a photo.
    )
    return Workload._make((*jax.tree.map_with_path(fill, weights), Batch._make(batch)))
