"""The perceptual loss, which pairs each generated image with the photo that its mask came from."""

from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array, Float

from ttig.losses.base import Loss, LossInputs
from ttig.structs import Scalar


def loss(real: Sequence[Float[Array, "B _ _ C"]], fake: Sequence[Float[Array, "B _ _ C"]]) -> Scalar:
    """The mean squared difference of the features, averaged over stages."""
    errors = [jnp.square(f.astype(jnp.float32) - r).mean() for r, f in zip(real, fake, strict=True)]
    return jnp.stack(errors).mean()


def _of_generator(inputs: LossInputs) -> Scalar:
    real = [inputs.perceive(images) for images in inputs.real.stages]
    fake = [inputs.perceive(images) for images in inputs.fake.stages]
    return loss(real, fake)


LOSS = Loss(generator=_of_generator)
