"""The regulariser of conditioning augmentation."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from ttig.structs import Scalar


def loss(mean: Float[Array, "B E"], log_variance: Float[Array, "B E"]) -> Scalar:
    """KL(N(μ, σ²) ‖ N(0, 1)), averaged over elements."""
    return jnp.mean(jnp.square(mean) + jnp.exp(log_variance) - 1 - log_variance) / 2
