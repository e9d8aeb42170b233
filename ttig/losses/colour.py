"""The colour loss. ImageNet's features hardly tell purple from magenta, so the other losses let hues drift."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from ttig.losses.base import Loss
from ttig.structs import Scalar


def loss(real: Float[Array, "B H W 3"], fake: Float[Array, "B H W 3"], objects: Float[Array, "B H W 1"]) -> Scalar:
    """The mean squared difference of the objects' mean colours. An empty mask adds 0."""
    difference = jnp.sum((fake - real) * objects, axis=(1, 2)) / jnp.maximum(objects.sum(axis=(1, 2)), 1)
    return jnp.square(difference).mean()


LOSS = Loss(generator=lambda inputs: loss(inputs.real.images, inputs.fake.images, inputs.objects))
