"""The image half of DAMSM: a backbone, projected to the text's width."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from ttig.models.inception import Inception
from ttig.models.layers import Conv, dense, leaky_relu
from ttig.structs import ImageFeatures, Maps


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


class ImageEncoder(nn.Module):
    backbone: Inception | SmallBackbone
    width: int

    def first_layer(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B _ _ C"]:
        return self.backbone.first_layer(images)

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> ImageFeatures:
        maps = self.backbone(images)
        grid, pooled = maps.grid.astype(jnp.float32), maps.pooled.astype(jnp.float32)
        return ImageFeatures(
            regions=dense(grid.reshape(grid.shape[0], -1, grid.shape[-1]), self.width, "regions"),
            overall=dense(pooled, self.width, "overall", use_bias=True),
            pyramid=maps.pyramid,
        )
