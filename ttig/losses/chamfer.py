"""The chamfer loss: each part of a generated image should resemble some part of its photo, and the reverse.

A perceptual loss compares equal positions, so the safest answer to it is an average. This one lets parts move.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array, Float

from ttig import ops
from ttig.losses.base import Loss, LossInputs
from ttig.structs import Scalar


def loss(real: Sequence[Float[Array, "B _ _ _"]], fake: Sequence[Float[Array, "B _ _ _"]]) -> Scalar:
    """Σ over maps of meanᵢ minⱼ d(i, j) + meanⱼ minᵢ d(i, j), where d is 1 − the cosine of two positions' features."""
    total = jnp.zeros(())
    for real_map, fake_map in zip(real, fake, strict=True):
        distances = 1 - _directions(real_map) @ _directions(fake_map).mT
        total += distances.min(axis=1).mean() + distances.min(axis=2).mean()
    return total


def _directions(x: Float[Array, "B H W C"]) -> Float[Array, "B H*W C"]:
    return ops.unit(x.reshape(len(x), -1, x.shape[-1]).astype(jnp.float32))


def _of_generator(inputs: LossInputs) -> Scalar:
    """Without the finest map, which has too many pairs of positions."""
    return loss(inputs.real.features.pyramid[1:], inputs.fake.features.pyramid[1:])


LOSS = Loss(generator=_of_generator)
