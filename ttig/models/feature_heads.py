"""Discriminator heads on the frozen image encoder's feature maps, as in Projected GANs (Sauer et al., 2021)."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from ttig import ops
from ttig.models.layers import Conv, dense, leaky_relu


class Head(nn.Module):
    """Judges each position of one map, given the mask there and the sentence."""

    width: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "B H H C"], objects: Float[Array, "B _ _ 1"], sentence: Float[Array, "B D"]
    ) -> Float[Array, " B*H*H"]:
        x = jnp.concatenate([x, ops.resize(2 * objects - 1, x.shape[1]).astype(x.dtype)], axis=-1)
        x = leaky_relu(Conv(self.width, (1, 1), use_bias=True, name="reduce")(x))
        x = leaky_relu(Conv(self.width, use_bias=True, name="mix")(x)).astype(jnp.float32)
        agreement = jnp.mean(x * dense(sentence, self.width, "sentence")[:, None, None], axis=-1)
        return (dense(x, 1, "logit", use_bias=True)[..., 0] + agreement).ravel()


class FeatureHeads(nn.Module):
    width: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, maps: Sequence[Float[Array, "B _ _ _"]], objects: Float[Array, "B H W 1"], sentence: Float[Array, "B D"]
    ) -> list[Float[Array, " _"]]:
        return [
            Head(self.width, name=f"head{number}")(x.astype(self.dtype), objects, sentence)
            for number, x in enumerate(maps, start=1)
        ]
