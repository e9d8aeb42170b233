"""Trains and runs the segmenter that judges masks. It only ever learns from real training photos."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, UInt8

from ttig import ops
from ttig.models.segmenter import Segmenter
from ttig.runtime import sharding
from ttig.structs import Batch, Params

BATCH_SIZE = 16
_SIZE = 64
_LEARNING_RATE = 3e-3


def train(batches: Iterable[Batch], steps: int) -> Params:
    """On one device, so that the result is the same on any mesh."""
    optimizer = optax.chain(
        optax.clip_by_global_norm(1), optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, steps), b2=0.99)
    )

    def loss(params: Params, batch: Batch) -> Array:
        logits = _logits(params, batch.image)
        return optax.sigmoid_binary_cross_entropy(logits, true_objects(batch.segmentation)).mean()

    def start() -> tuple[Params, optax.OptState]:
        params = Segmenter().init(jax.random.key(0), jnp.zeros((1, 8, 8, 3)))["params"]
        return params, optimizer.init(params)

    @sharding.jit
    def step(params: Params, state: optax.OptState, batch: Batch) -> tuple[Params, optax.OptState]:
        updates, state = optimizer.update(jax.grad(loss)(params, batch), state)
        return optax.apply_updates(params, updates), state

    params, state = sharding.jit(start)()
    for batch in batches:
        params, state = jax.block_until_ready(step(params, state, batch))
    return jax.device_get(params)


def found_objects(params: Params, pixels: UInt8[Array, "B H H 3"]) -> Bool[Array, "B _ _"]:
    return _logits(params, pixels) > 0


def true_objects(segmentation: UInt8[Array, "B H H"]) -> Bool[Array, "B _ _"]:
    return _small(ops.objects_of(segmentation))[..., 0] > 0.5


def _logits(params: Params, pixels: UInt8[Array, "B H H 3"]) -> Float[Array, "B _ _"]:
    return Segmenter().bind({"params": params})(_small(ops.from_pixels(pixels)))


def _small(x: Float[Array, "B H H C"]) -> Float[Array, "B _ _ C"]:
    return ops.shrink(x, min(_SIZE, x.shape[1]))
