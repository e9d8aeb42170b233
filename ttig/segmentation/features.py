"""The frozen network behind the probe and the default scores. Unless asked for, it never trained the generator."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from ttig import config as configs
from ttig import ops
from ttig.errors import UserError
from ttig.models.backbones import BACKBONES
from ttig.storage import folders
from ttig.storage.importers import pretrained
from ttig.structs import Params

_SMALL_INPUT, _LARGE_INPUT = 112, 224
_LARGEST_SMALL_PICTURE = 128  # The larger input takes four times as long, and shows no more of such a picture.
_PIXELS_IN_A_CELL = 14


class Features(NamedTuple):
    overall: Float[Array, "B F"]  # For DINOv2, the class token.
    cells: Float[Array, "B G G C"]  # All of its maps, on one grid.


@dataclasses.dataclass(frozen=True)
class FeatureNetwork:
    name: str
    params: Params
    module: nn.Module
    input_size: int

    @classmethod
    def load(cls, config: configs.Config, name: str | None = None) -> "FeatureNetwork | None":
        """By default, the one that the config names."""
        if not (name := configs.scoring_network(config, name)):
            return None
        if not BACKBONES[name].weights:
            raise UserError(
                f"The backbone {name} has no pretrained weights, so it cannot score. Name another, or none."
            )
        is_small = config.generator.image_size <= _LARGEST_SMALL_PICTURE
        return cls.named(config, name, _SMALL_INPUT if is_small else _LARGE_INPUT)

    @classmethod
    def named(cls, config: configs.Config, name: str, input_size: int, digest: str | None = None) -> "FeatureNetwork":
        """`config` says where its weights are. They must have the `digest`, if one is given."""
        BACKBONES.require(name)
        settings = configs.defaults().image_encoder
        settings.input_size = input_size
        params = pretrained.load(pretrained.source_of(config, name), name, {name: digest} if digest else None)
        return cls(name, params, BACKBONES[name].build(settings, jnp.float32), input_size)

    @property
    def grid(self) -> int:
        return self.input_size // _PIXELS_IN_A_CELL

    def describe(self) -> dict[str, str]:
        return {"features": f"{self.name} at {self.input_size} px", "features_weights": folders.digest(self.params)}

    def look(self, params: Params, pixels: UInt8[Array, "B H H 3"]) -> Features:
        """`params` is the field of that name, on the devices."""
        images = ops.from_pixels(pixels)
        if BACKBONES[self.name].resizes:  # As PyTorch's bicubic resizing does with antialiasing.
            images = jax.image.resize(images, (len(images), self.input_size, self.input_size, 3), "cubic")
        maps = self.module.bind({"params": params})(images)
        cells = [jax.image.resize(x, (len(x), self.grid, self.grid, x.shape[-1]), "linear") for x in maps.pyramid]
        return Features(maps.pooled, jnp.concatenate(cells, axis=-1))
