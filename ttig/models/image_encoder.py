"""The two ways to bring an image into the text's space: DAMSM's, and one that looks at the objects alone."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from ttig import ops
from ttig.models.layers import dense
from ttig.structs import ImageFeatures

type Images = Float[Array, "B H W 3"]
type Objects = Float[Array, "B H W 1"]

_HIDDEN_WIDTH = 256
_COLOUR_WEIGHT = 3.0  # ImageNet's features say little about colour, and it has only three of several hundred inputs.


class ImageEncoder(nn.Module):
    """The image half of DAMSM: a backbone, projected to the text's width. It ignores the mask."""

    backbone: nn.Module
    width: int

    def first_layer(self, images: Images) -> Float[Array, "B _ _ C"]:
        return self.backbone.first_layer(images)

    @nn.compact
    def __call__(self, images: Images, objects: Objects) -> ImageFeatures:
        maps = self.backbone(images)
        grid, pooled = maps.grid.astype(jnp.float32), maps.pooled.astype(jnp.float32)
        return ImageFeatures(
            regions=dense(grid.reshape(grid.shape[0], -1, grid.shape[-1]), self.width, "regions"),
            overall=dense(pooled, self.width, "overall", use_bias=True),
            pyramid=maps.pyramid,
        )


class Standardise(nn.Module):
    """Shifts and scales each channel by statistics that `pretrain` measures."""

    @nn.compact
    def __call__(self, x: Float[Array, "... C"]) -> Float[Array, "... C"]:
        mean = self.param("mean", nn.initializers.zeros, x.shape[-1:])
        deviation = self.param("deviation", nn.initializers.ones, x.shape[-1:])
        return ((x - mean) / deviation).astype(x.dtype)


class ObjectEncoder(ImageEncoder):
    """Averages a frozen backbone's maps over the objects. That can be done once, so its head is fitted in seconds."""

    def setup(self) -> None:
        self.pooled_statistics = Standardise()
        self.hidden, self.overall = nn.Dense(_HIDDEN_WIDTH), nn.Dense(self.width)

    @nn.compact
    def __call__(self, images: Images, objects: Objects) -> ImageFeatures:
        pyramid = self.backbone(images).pyramid
        standard = tuple(Standardise(name=f"map_statistics{number}")(x) for number, x in enumerate(pyramid, start=1))
        pooled = pool(pyramid, images, objects)
        return ImageFeatures(regions=None, overall=self.head(pooled[:, 0]), pyramid=standard, pooled=pooled)

    def head(self, on_objects: Float[Array, "B F"]) -> Float[Array, "B D"]:
        standard = self.pooled_statistics(on_objects).at[:, -3:].multiply(_COLOUR_WEIGHT)
        return self.overall(nn.silu(self.hidden(standard)))


def pool(pyramid: Sequence[Float[Array, "B _ _ _"]], images: Images, objects: Objects) -> Float[Array, "B 2 F"]:
    """Each map's mean and then the mean colour, over the objects and over the background.

    If either is empty, it gets the whole image's.
    """
    means = []
    for x in (*pyramid, images):
        shares = ops.resize(objects, x.shape[1]).reshape(len(x), 1, -1)
        weights = jnp.concatenate([shares, 1 - shares], axis=1) + 1e-3
        positions = x.reshape(len(x), -1, x.shape[-1]).astype(jnp.float32)
        means.append(weights / weights.sum(axis=-1, keepdims=True) @ positions)
    return jnp.concatenate(means, axis=-1)
