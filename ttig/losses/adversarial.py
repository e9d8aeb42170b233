"""The two halves of the GAN loss, on logits."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ttig.ops import weighted_mean
from ttig.structs import Scalar

Logits = Float[Array, " B"]
Valid = Bool[Array, " B"]


def as_fake(logits: Logits, valid: Valid | None = None) -> Scalar:
    """The cost of labelling these fake: mean softplus(x), over the valid ones."""
    costs = jax.nn.softplus(logits)
    return jnp.mean(costs) if valid is None else weighted_mean(costs, valid)


def as_real(logits: Logits, valid: Valid | None = None) -> Scalar:
    """The cost of labelling these real: mean softplus(−x), over the valid ones."""
    return as_fake(-logits, valid)


def all_as_real(batches: Sequence[Logits]) -> Scalar:
    """The sum of several batches' costs."""
    return jnp.stack([as_real(logits) for logits in batches]).sum()


def all_as_fake(batches: Sequence[Logits]) -> Scalar:
    return all_as_real([-logits for logits in batches])


def fooling(batches: Sequence[Logits]) -> Scalar:
    """The generator's cost, in the form that does not saturate."""
    return all_as_real(batches)
