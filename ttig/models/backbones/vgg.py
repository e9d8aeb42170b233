"""VGG-16 as far as relu2_2, which is all that the perceptual loss reads."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from ttig.models import towers
from ttig.models.backbones.base import Backbone
from ttig.models.layers import Conv
from ttig.models.pooling import max_pool
from ttig.structs import Maps, Params

_LAYERS = {"conv1_1": "features.0", "conv1_2": "features.2", "conv2_1": "features.5", "conv2_2": "features.7"}


class Vgg(nn.Module):
    """It reads images at their own size. Its maps are relu1_2 and relu2_2."""

    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        self.conv1_1, self.conv1_2 = Conv(64, use_bias=True), Conv(64, use_bias=True)
        self.conv2_1, self.conv2_2 = Conv(128, use_bias=True), Conv(128, use_bias=True)

    def first_layer(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B H W 64"]:
        return nn.relu(self.conv1_1(towers.imagenet_normalised(images).astype(self.dtype)))

    def __call__(self, images: Float[Array, "B H W 3"]) -> Maps:
        fine = nn.relu(self.conv1_2(self.first_layer(images)))
        coarse = nn.relu(self.conv2_2(nn.relu(self.conv2_1(max_pool(fine, 2)))))
        return Maps(coarse, coarse.astype(jnp.float32).mean(axis=(1, 2)), (fine, coarse))


def convert(tensors: towers.Tensors) -> Params:
    return {ours: towers.conv(tensors, theirs) for ours, theirs in _LAYERS.items()}


WEIGHTS = towers.Weights(
    "timm/vgg16.tv_in1k", tuple(f"{layer}." for layer in _LAYERS.values()), "features.7.weight", convert
)
BACKBONE = Backbone(lambda _, dtype: Vgg(dtype), WEIGHTS)
