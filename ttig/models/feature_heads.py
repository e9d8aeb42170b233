"""Discriminator heads on the frozen image encoder's feature maps, as in Projected GANs (Sauer et al., 2021).

Each judges every position of one map, given the mask there and a condition: the sentence, and any variation.
"""

import math
from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from ttig import ops
from ttig.models.layers import Conv, dense, leaky_relu
from ttig.models.normalisation import GroupNorm

_LEAST_SIDE_TO_HALVE = 10


class ShallowHead(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Float[Array, "B N H H C"], condition: Float[Array, "B N D"]) -> Float[Array, "B N H H"]:
        x = leaky_relu(Conv(self.width, (1, 1), use_bias=True, name="reduce")(x))
        x = leaky_relu(Conv(self.width, use_bias=True, name="mix")(x)).astype(jnp.float32)
        agreement = jnp.mean(x * dense(condition, self.width, "sentence")[..., None, None, :], axis=-1)
        return dense(x, 1, "logit", use_bias=True)[..., 0] + agreement


class DeepHead(nn.Module):
    """It sees further than the shallow head, and its norms let it learn at a higher rate."""

    width: int

    @nn.compact
    def __call__(self, x: Float[Array, "B N H H C"], condition: Float[Array, "B N D"]) -> Float[Array, "B N _ _"]:
        x = GroupNorm(leaky_relu, name="norm1")(Conv(self.width, (1, 1), name="reduce")(x))
        if x.shape[-2] >= _LEAST_SIDE_TO_HALVE:
            x = Conv(self.width, (4, 4), stride=2, name="middle")(x)
        else:
            x = Conv(2 * self.width, name="middle")(x)
        x = GroupNorm(leaky_relu, name="norm2")(x)
        x = GroupNorm(leaky_relu, name="norm3")(Conv(2 * self.width, name="mix")(x)).astype(jnp.float32)
        direction = dense(condition, x.shape[-1], "sentence", use_bias=True) / math.sqrt(x.shape[-1])
        return dense(x, 1, "logit", use_bias=True)[..., 0] / 2 + jnp.einsum("bnhwc,bnc->bnhw", x, direction)


HEADS = {"shallow": ShallowHead, "deep": DeepHead}


class FeatureHeads(nn.Module):
    """Judges N versions of each example in one pass. N comes behind B, so that the sharded axis stays first."""

    kind: str
    width: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        maps: Sequence[Float[Array, "B N _ _ _"]],
        objects: Float[Array, "B N H H 1"],
        condition: Float[Array, "B N D"],
    ) -> list[Float[Array, "B N _ _"]]:
        logits = []
        for number, x in enumerate(maps, start=1):
            masked = jnp.concatenate([x, ops.resize(2 * objects - 1, x.shape[-2])], axis=-1, dtype=self.dtype)
            logits.append(HEADS[self.kind](self.width, name=f"head{number}")(masked, condition))
        return logits
