"""The hinge form of the GAN loss (Lim and Ye, 2017). Each function sums over several batches of logits."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from ttig.losses.adversarial import Logits
from ttig.structs import Scalar


def all_as_real(batches: Sequence[Logits]) -> Scalar:
    """mean max(0, 1 − x)."""
    return jnp.stack([jax.nn.relu(1 - logits).mean() for logits in batches]).sum()


def all_as_fake(batches: Sequence[Logits]) -> Scalar:
    """mean max(0, 1 + x)."""
    return all_as_real([-logits for logits in batches])


def fooling(batches: Sequence[Logits]) -> Scalar:
    """The generator's cost, −mean x, which has no margin."""
    return -jnp.stack([logits.mean() for logits in batches]).sum()
