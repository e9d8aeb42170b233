"""ResNet-18 (He et al., 2016). It is always frozen, so BatchNorm is folded into the weights."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from ttig import ops
from ttig.models import towers
from ttig.models.backbones.base import Backbone
from ttig.models.layers import Conv
from ttig.models.pooling import max_pool
from ttig.structs import Maps, Params

_BLOCKS = 8  # Two in each of four stages.
_EPSILON = 1e-5


class Block(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B _ _ width"]:
        stride = self.width // x.shape[-1]  # Doubling the channels halves the image.
        y = nn.relu(Conv(self.width, stride=stride, use_bias=True, name="conv1")(x))
        y = Conv(self.width, use_bias=True, name="conv2")(y)
        if stride > 1:
            x = Conv(self.width, (1, 1), stride, use_bias=True, name="shortcut")(x)
        return nn.relu(x + y)


class ResNet18(nn.Module):
    """It runs the first `blocks` of its eight blocks. Its maps are the last output of each stage."""

    input_size: int = 224
    blocks: int = _BLOCKS
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        self.stem = Conv(64, (7, 7), stride=2, use_bias=True)

    def first_layer(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B H/2 W/2 64"]:
        return nn.relu(self.stem(towers.imagenet_normalised(images).astype(self.dtype)))

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> Maps:
        x = self.first_layer(ops.resize(images, self.input_size))
        x = max_pool(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), 3)  # After a ReLU, no value is below the padding.
        by_stage = {}
        for index in range(self.blocks):
            x = by_stage[index // 2] = Block(64 << index // 2, name=f"block{index + 1}")(x)
        return Maps(x, x.astype(jnp.float32).mean(axis=(1, 2)), tuple(by_stage.values()))


def convert(tensors: towers.Tensors) -> Params:
    """A file may end after any block."""
    params = {"stem": towers.conv_and_norm(tensors, "conv1", "bn1", _EPSILON)}
    layers = {"conv1": ("conv1", "bn1"), "conv2": ("conv2", "bn2"), "shortcut": ("downsample.0", "downsample.1")}
    for index in range(_BLOCKS):
        block = f"layer{index // 2 + 1}.{index % 2}"
        params[f"block{index + 1}"] = {
            ours: towers.conv_and_norm(tensors, f"{block}.{conv}", f"{block}.{norm}", _EPSILON)
            for ours, (conv, norm) in layers.items()
            if f"{block}.{conv}.weight" in tensors
        }
    return params


WEIGHTS = towers.Weights("timm/resnet18.a1_in1k", ("conv1.", "bn1.", "layer"), "layer1.1.conv2.weight", convert)
BACKBONE = Backbone(
    lambda settings, dtype: ResNet18(settings.input_size, settings.resnet_blocks, dtype), WEIGHTS, resizes=True
)
