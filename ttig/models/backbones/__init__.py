"""The networks that turn images into feature maps, by the name that `image_encoder.backbone` gives."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
from jax.typing import DTypeLike

from ttig.config import Config
from ttig.models.backbones import dinov2, inception, resnet, small, vgg
from ttig.models.towers import Weights


class Backbone(NamedTuple):
    """Its module takes images of any size in [-1, 1]. A call returns `Maps`, and `first_layer` its finest features."""

    build: Callable[[Config, DTypeLike], nn.Module]  # From the `image_encoder` settings.
    weights: Weights | None  # With these it is frozen. Without, `pretrain` trains it.


BACKBONES = {
    "inception": Backbone(lambda of, dtype: inception.Inception(of.inception_size, dtype), inception.WEIGHTS),
    "vgg": Backbone(lambda _, dtype: vgg.Vgg(dtype), vgg.WEIGHTS),
    "resnet18": Backbone(lambda of, dtype: resnet.ResNet18(of.input_size, of.resnet_blocks, dtype), resnet.WEIGHTS),
    "dinov2": Backbone(lambda of, dtype: dinov2.Dinov2(of.input_size, dtype), dinov2.WEIGHTS),
    "small": Backbone(lambda of, dtype: small.SmallBackbone(of.small_width, dtype), None),
}
