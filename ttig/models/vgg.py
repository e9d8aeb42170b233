"""VGG-16 as far as relu2_2, for the perceptual loss."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from ttig.models.layers import Conv, max_pool

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


class Vgg(nn.Module):
    """Takes images in [-1, 1]."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B H/2 W/2 128"]:
        x = (((images + 1) / 2 - jnp.array(_IMAGENET_MEAN)) / jnp.array(_IMAGENET_STD)).astype(self.dtype)
        for name in ("conv1_1", "conv1_2"):
            x = nn.relu(Conv(64, use_bias=True, name=name)(x))
        x = max_pool(x, 2)
        for name in ("conv2_1", "conv2_2"):
            x = nn.relu(Conv(128, use_bias=True, name=name)(x))
        return x
