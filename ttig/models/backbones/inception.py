"""Inception-v3 with torchvision's layer names. It is always frozen, so BatchNorm is folded into the weights."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from ttig.models import towers
from ttig.models.backbones.base import Backbone
from ttig.models.layers import Conv
from ttig.models.pooling import average_pool, max_pool
from ttig.structs import Maps, Params

_Pool = Callable[[Array], Array]

_ROW7, _COLUMN7, _ROW3, _COLUMN3 = (1, 7), (7, 1), (1, 3), (3, 1)
_EPSILON = 1e-3


def _unit(x: Array, name: str, features: int, size: tuple[int, int] = (1, 1), padded: bool = True) -> Array:
    return nn.relu(Conv(features, size, padded=padded, use_bias=True, name=name)(x))


def _halve(x: Array, name: str, features: int) -> Array:
    return nn.relu(Conv(features, stride=2, padded=False, use_bias=True, name=name)(x))


def _chain(x: Array, name: str, *layers: tuple[int, tuple[int, int]]) -> Array:
    for number, (features, size) in enumerate(layers, start=1):
        x = _unit(x, f"{name}_{number}", features, size)
    return x


def _max_pool(x: Array) -> Array:
    return max_pool(x, 3)


def _largest_neighbour(x: Array) -> Array:
    return nn.max_pool(x, (3, 3), padding="SAME")


def _pool_branch(x: Array, features: int, pool: _Pool) -> Array:
    return _unit(pool(x), "branch_pool", features)


class _BlockA(nn.Module):
    pool_width: int
    pool: _Pool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        branches = [
            _unit(x, "branch1x1", 64),
            _chain(x, "branch5x5", (48, (1, 1)), (64, (5, 5))),
            _chain(x, "branch3x3dbl", (64, (1, 1)), (96, (3, 3)), (96, (3, 3))),
            _pool_branch(x, self.pool_width, self.pool),
        ]
        return jnp.concatenate(branches, axis=-1)


class _BlockB(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        double = _chain(x, "branch3x3dbl", (64, (1, 1)), (96, (3, 3)))
        branches = [_halve(x, "branch3x3", 384), _halve(double, "branch3x3dbl_3", 96), _max_pool(x)]
        return jnp.concatenate(branches, axis=-1)


class _BlockC(nn.Module):
    width: int
    pool: _Pool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        w = self.width
        branches = [
            _unit(x, "branch1x1", 192),
            _chain(x, "branch7x7", (w, (1, 1)), (w, _ROW7), (192, _COLUMN7)),
            _chain(x, "branch7x7dbl", (w, (1, 1)), (w, _COLUMN7), (w, _ROW7), (w, _COLUMN7), (192, _ROW7)),
            _pool_branch(x, 192, self.pool),
        ]
        return jnp.concatenate(branches, axis=-1)


class _BlockD(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        wide = _chain(x, "branch7x7x3", (192, (1, 1)), (192, _ROW7), (192, _COLUMN7))
        branches = [
            _halve(_unit(x, "branch3x3_1", 192), "branch3x3_2", 320),
            _halve(wide, "branch7x7x3_4", 192),
            _max_pool(x),
        ]
        return jnp.concatenate(branches, axis=-1)


class _BlockE(nn.Module):
    pool: _Pool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        single = _unit(x, "branch3x3_1", 384)
        double = _chain(x, "branch3x3dbl", (448, (1, 1)), (384, (3, 3)))
        branches = [
            _unit(x, "branch1x1", 320),
            _unit(single, "branch3x3_2a", 384, _ROW3),
            _unit(single, "branch3x3_2b", 384, _COLUMN3),
            _unit(double, "branch3x3dbl_3a", 384, _ROW3),
            _unit(double, "branch3x3dbl_3b", 384, _COLUMN3),
            _pool_branch(x, 192, self.pool),
        ]
        return jnp.concatenate(branches, axis=-1)


class Inception(nn.Module):
    """Takes images of any size in [-1, 1]. Its grid is Mixed_6e, and it pools 2,048 features."""

    input_size: int = 299
    dtype: DTypeLike = jnp.float32
    of_2015: bool = False  # The TensorFlow graph behind most published scores, which pools differently.

    def setup(self) -> None:
        self.Conv2d_1a_3x3 = Conv(32, stride=2, padded=False, use_bias=True)

    def first_layer(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B _ _ 32"]:
        return nn.relu(self.Conv2d_1a_3x3(images.astype(self.dtype)))

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> Maps:
        pool = functools.partial(average_pool, counts_padding=not self.of_2015)
        shape = (images.shape[0], self.input_size, self.input_size, 3)
        x = self.first_layer(jax.image.resize(images, shape, "bilinear", antialias=False))
        x = _unit(x, "Conv2d_2a_3x3", 32, (3, 3), padded=False)
        x = fine = _max_pool(_unit(x, "Conv2d_2b_3x3", 64, (3, 3)))
        x = _unit(x, "Conv2d_3b_1x1", 80)
        x = _max_pool(_unit(x, "Conv2d_4a_3x3", 192, (3, 3), padded=False))
        for letter, pool_width in zip("bcd", (32, 64, 64), strict=True):
            x = _BlockA(pool_width, pool, name=f"Mixed_5{letter}")(x)
        middle = x
        x = _BlockB(name="Mixed_6a")(x)
        for letter, width in zip("bcde", (128, 160, 160, 192), strict=True):
            x = _BlockC(width, pool, name=f"Mixed_6{letter}")(x)
        grid = x
        x = _BlockD(name="Mixed_7a")(x)
        x = _BlockE(pool, name="Mixed_7b")(x)
        x = _BlockE(_largest_neighbour if self.of_2015 else pool, name="Mixed_7c")(x)
        return Maps(grid, x.astype(jnp.float32).mean(axis=(1, 2)), (fine, middle, grid, x))


def convert(tensors: towers.Tensors) -> Params:
    layers = [name.removesuffix(".conv.weight") for name in tensors if name.endswith(".conv.weight")]
    params = {layer: towers.conv_and_norm(tensors, f"{layer}.conv", f"{layer}.bn", _EPSILON) for layer in layers}
    return traverse_util.unflatten_dict(params, sep=".")


WEIGHTS = towers.Weights(
    "timm/inception_v3.tv_in1k", ("Conv2d_", "Mixed_", "fc."), "Mixed_7c.branch_pool.conv.weight", convert
)
BACKBONE = Backbone(lambda settings, dtype: Inception(settings.inception_size, dtype), WEIGHTS, resizes=True)
