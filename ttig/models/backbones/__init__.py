"""The networks that turn images into feature maps, by the name that `image_encoder.backbone` gives."""

from ttig.models.backbones import dinov2, inception, resnet, small, vgg
from ttig.models.backbones.base import Backbone
from ttig.models.towers import Weights
from ttig.registry import Registry
from ttig.structs import Maps

__all__ = ["BACKBONES", "Backbone", "Maps", "Weights"]

BACKBONES = Registry(
    "backbone",
    {
        "inception": inception.BACKBONE,
        "vgg": vgg.BACKBONE,
        "resnet18": resnet.BACKBONE,
        "dinov2": dinov2.BACKBONE,
        "small": small.BACKBONE,
    },
)
