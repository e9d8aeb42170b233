"""Array functions shared by models, losses and metrics."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from ttig.structs import Batch


def masked_softmax(scores: Float[Array, "... T"], allowed: Bool[Array, "... T"]) -> Float[Array, "... T"]:
    """A float32 softmax over the allowed entries of the last axis. With none allowed, it is all zeros."""
    scores = jnp.where(allowed, scores.astype(jnp.float32), jnp.finfo(jnp.float32).min)
    return jax.nn.softmax(scores, axis=-1) * allowed


def unit(x: Float[Array, "... D"]) -> Float[Array, "... D"]:
    """Scales vectors to length 1. A zero vector stays zero, with a finite gradient."""
    return x * jax.lax.rsqrt(jnp.sum(x * x, axis=-1, keepdims=True) + 1e-12)


def cosine(a: Float[Array, "... D"], b: Float[Array, "... D"]) -> Float[Array, "..."]:
    return jnp.sum(unit(a) * unit(b), axis=-1)


def attend_to_words(
    queries: Float[Array, "B Q D"], words: Float[Array, "B T D"], word_mask: Bool[Array, "B T"]
) -> tuple[Float[Array, "B Q D"], Float[Array, "B Q T"]]:
    """Each query takes a softmax over its own example's words. Returns the weighted sums, and the weights."""
    weights = masked_softmax(jnp.einsum("bqd,btd->bqt", queries, words), word_mask[:, None])
    return jnp.einsum("bqt,btd->bqd", weights.astype(words.dtype), words), weights


def related(image_id: Int[Array, " B"], word_ids: Int[Array, "B T"]) -> Bool[Array, "B B"]:
    """Pairs of examples that must not serve as each other's negatives: one image, or identical words."""
    return (image_id[:, None] == image_id) | jnp.all(word_ids[:, None] == word_ids, axis=-1)


def of_the_example_before[Tree](batch: Tree) -> Tree:
    """Gives each example another's values, for a mismatched pair."""
    return jax.tree.map(lambda x: jnp.roll(x, 1, axis=0), batch)


def weighted_mean(values: Float[Array, " B"], valid: Bool[Array, " B"]) -> Float[Array, ""]:
    """The mean of the valid values, or 0 if there is none."""
    return jnp.sum(values * valid) / jnp.maximum(jnp.sum(valid), 1)


def shrink(x: Float[Array, "B H H C"], size: int) -> Float[Array, "B size size C"]:
    """Averages square blocks of pixels."""
    batch, height, _, channels = x.shape
    factor = height // size
    return x.reshape(batch, size, factor, size, factor, channels).mean(axis=(2, 4))


def resize(images: Float[Array, "*B H H C"], size: int) -> Float[Array, "*B size size C"]:
    """Bilinear, with antialiasing when shrinking."""
    *batch, side, _, channels = images.shape
    if side == size:
        return images
    weights = jax.image.resize(jnp.eye(side), (size, side), "bilinear").astype(images.dtype)
    # Whole rows of pixels stay together. `jax.image.resize` would transpose the few channels, which is slow on a CPU.
    rows = images.reshape(-1, side * channels) @ jnp.kron(weights.T, jnp.eye(channels, dtype=images.dtype))
    resized = jnp.broadcast_to(weights, (math.prod(batch), size, side)) @ rows.reshape(-1, side, size * channels)
    return resized.reshape(*batch, size, size, channels)


def from_pixels(pixels: UInt8[Array, "..."]) -> Float[Array, "..."]:
    """[0, 255] -> [-1, 1]."""
    return pixels.astype(jnp.float32) / 127.5 - 1


def to_pixels(images: Float[Array, "..."]) -> UInt8[Array, "..."]:
    """[-1, 1] -> [0, 255]."""
    return jnp.round((images + 1) * 127.5).astype(jnp.uint8)


def objects_of(segmentation: UInt8[Array, "B H W"]) -> Float[Array, "B H W 1"]:
    """The binary mask S: 1 on any object, 0 on the background."""
    return (segmentation > 0).astype(jnp.float32)[..., None]


def images_and_objects(batch: Batch) -> tuple[Float[Array, "B H W 3"], Float[Array, "B H W 1"]]:
    return from_pixels(batch.image), objects_of(batch.segmentation)


def in_chunks(function: Callable[[np.ndarray], Array], rows: np.ndarray, size: int) -> np.ndarray:
    """Applies a compiled function to so many rows at a time. The last chunk is padded, so it compiles once."""
    padded = np.pad(rows, ((0, -len(rows) % size), (0, 0)), mode="edge")
    results = [function(chunk) for chunk in np.split(padded, len(padded) // size)]
    return np.concatenate(jax.device_get(results))[: len(rows)]
