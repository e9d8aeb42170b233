"""The feature heads learn that a real image is fake under another example's mask or sentence.

Without that, they may tell real from fake by texture alone, and ignore both. Each head gives one logit for each
position of its map, flattened.
"""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array, Float

from ttig import ops
from ttig.losses.adversarial import Valid, as_fake
from ttig.losses.base import FEATURE_HEADS, Loss, LossInputs, Terms
from ttig.structs import Scalar

Objects = Float[Array, "B H H 1"]


def mask_loss(heads: Sequence[Float[Array, " _"]], own: Objects, other: Objects) -> Scalar:
    """Only positions count at which the two masks mostly differ."""
    costs = []
    for logits in heads:
        side = math.isqrt(len(logits) // len(own))
        costs.append(as_fake(logits, ops.resize(jnp.abs(own - other), side).ravel() > 0.5))
    return jnp.stack(costs).sum()


def text_loss(heads: Sequence[Float[Array, " _"]], differs: Valid) -> Scalar:
    return jnp.stack([as_fake(logits, differs.repeat(len(logits) // len(differs))) for logits in heads]).sum()


def _of_discriminator(inputs: LossInputs) -> Terms:
    return {
        "mask": mask_loss(inputs.head_logits["other_mask"], inputs.objects, ops.of_the_example_before(inputs.objects)),
        "text": text_loss(inputs.head_logits["other_text"], inputs.differs),
    }


LOSS = Loss(discriminator=_of_discriminator, needs=FEATURE_HEADS)
