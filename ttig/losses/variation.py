"""The variation loss: the generated image should differ from others of its caption as its photo does."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from ttig.losses.base import Loss, LossInputs
from ttig.structs import Scalar


def loss(real: Float[Array, "B K"], fake: Float[Array, "B K"]) -> Scalar:
    """The mean squared difference of the two images' variations, which `models/variation.py` describes."""
    return jnp.square(fake - real).mean()


def _of_generator(inputs: LossInputs) -> Scalar:
    assert inputs.real.variation is not None
    assert inputs.fake.variation is not None
    return loss(inputs.real.variation, inputs.fake.variation)


LOSS = Loss(generator=_of_generator, needs="image_encoder.variation_width")
