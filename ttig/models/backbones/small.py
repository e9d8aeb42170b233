"""A backbone that `pretrain` trains from nothing."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from ttig.models.backbones.base import Backbone
from ttig.models.layers import Conv, leaky_relu
from ttig.structs import Maps


class SmallBackbone(nn.Module):
    """Four trainable convolutions, for data on which ImageNet features make no sense."""

    width: int
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        self.first = Conv(self.width, use_bias=True)  # At full size, so that the perceptual loss sees edges.
        self.down = [Conv(self.width << level, (4, 4), stride=2, use_bias=True) for level in range(3)]

    def first_layer(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B _ _ C"]:
        return leaky_relu(self.first(images.astype(self.dtype)))

    def __call__(self, images: Float[Array, "B H W 3"]) -> Maps:
        x, pyramid = self.first_layer(images), []
        for conv in self.down:
            x = leaky_relu(conv(x))
            pyramid.append(x)
        return Maps(x, x.mean(axis=(1, 2)), tuple(pyramid))


BACKBONE = Backbone(lambda settings, dtype: SmallBackbone(settings.small_width, dtype))
