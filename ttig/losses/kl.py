"""The regulariser of conditioning augmentation."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from ttig.losses.base import Loss, LossInputs, Terms
from ttig.structs import Scalar


def loss(mean: Float[Array, "B E"], log_variance: Float[Array, "B E"]) -> Scalar:
    """KL(N(μ, σ²) ‖ N(0, 1)), averaged over elements."""
    return jnp.mean(jnp.square(mean) + jnp.exp(log_variance) - 1 - log_variance) / 2


def _of_generator(inputs: LossInputs) -> Scalar | Terms:
    if inputs.mean is None or inputs.log_variance is None:  # The styled generator has neither.
        return {}
    return loss(inputs.mean, inputs.log_variance)


LOSS = Loss(generator=_of_generator)
