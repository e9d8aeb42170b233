"""The photo recipe's generator. It is widest at low resolutions, and every block gets caption, mask and noise."""

import itertools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from ttig import ops
from ttig.models.affine import AffineCombination, concatenate_mask, layout_of
from ttig.models.attention import SpatialAttention
from ttig.models.blending import Areas, blend
from ttig.models.layers import Conv, UpConv, dense, leaky_relu
from ttig.models.normalisation import NORMS
from ttig.structs import Generated, Noise, Text

_STYLE_WIDTH = 256
_MASK_WIDTH = 16
_ATTENTION_SIZE = 16  # The side of the map that attends to the words.
_LAYOUT_SIZE = 8  # The side at which the first layer sees the whole mask.

_gentle = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class Block(nn.Module):
    """ACM, doubling and norm. Then noise, and a scale and shift from the style that differ inside the objects."""

    features: int
    residual: bool
    uses_acm: bool
    norm: str

    @nn.compact
    def __call__(
        self,
        h: Float[Array, "B H W C"],
        style: Float[Array, "B S"],
        layout: Float[Array, "B 2*H 2*W M"],
        objects: Float[Array, "B 2*H 2*W 1"],
        grain: Float[Array, "B 2*H 2*W 1"],
    ) -> Float[Array, "B 2*H 2*W features"]:
        if self.uses_acm:
            h = AffineCombination(_MASK_WIDTH, reach=1, name="acm")(h, layout)
        else:
            h = concatenate_mask(h, layout)
        h = NORMS[self.norm](name="norm")(UpConv(self.features, name="up")(h))

        styled = nn.Dense(4 * self.features, dtype=h.dtype, kernel_init=_gentle, name="style")(style)
        scale, inner_scale, shift, inner_shift = jnp.split(styled[:, None, None], 4, axis=-1)
        strength = self.param("grain", nn.initializers.zeros, (self.features,)).astype(h.dtype)
        side = (2 * objects - 1).astype(h.dtype)
        h = leaky_relu(
            h * (1 + scale + side * inner_scale) + shift + side * inner_shift + strength * grain.astype(h.dtype)
        )
        if self.residual:
            h += NORMS[self.norm](leaky_relu, name="residual_norm")(Conv(self.features, name="residual")(h))
        return h


class StyledGenerator(nn.Module):
    """It is called as `Generator` is. Given `batch_stats`, each example is independent of the others."""

    sizes: tuple[int, ...]
    width: int  # At 64 px. It doubles with each halving of the side, up to six times this.
    noise_width: int
    residual_blocks: int  # So many blocks, from the coarsest, have a second convolution.
    classes: int = 0
    dtype: DTypeLike = jnp.float32
    uses_acm: bool = True
    norm: str = "batch"
    emphasis: float = 1.0  # Over 1, the caption outweighs the noise more than it did in training.

    @nn.nowrap
    def draw_noise(self, key: PRNGKeyArray, batch_size: int) -> Noise:
        lengths = [self.noise_width, *(size * size for size in self._block_sizes())]
        values = jax.random.normal(key, (batch_size, sum(lengths)))
        z, *grains = jnp.split(values, list(itertools.accumulate(lengths[:-1])), axis=1)
        maps = [grain.reshape(-1, size, size, 1) for grain, size in zip(grains, self._block_sizes(), strict=True)]
        return Noise(z, grains=tuple(maps))

    @nn.compact
    def __call__(
        self,
        segmentation: UInt8[Array, "B H W"],
        text: Text,
        noise: Noise,
        graft: Float[Array, "B _ _ C"] | None = None,
        areas: Areas | None = None,
    ) -> Generated:
        layout, objects = layout_of(segmentation, self.classes, self.dtype), ops.objects_of(segmentation)
        code = jnp.concatenate([text.sentence * self.emphasis, noise.z / self.emphasis], axis=-1).astype(self.dtype)
        style = leaky_relu(dense(code, _STYLE_WIDTH, "style", use_bias=True))
        outline = (2 * ops.shrink(objects, _LAYOUT_SIZE) - 1).reshape(len(style), -1).astype(self.dtype)
        stem = nn.Dense(4 * 4 * self._channels(4), dtype=self.dtype, name="stem")
        h = leaky_relu(stem(jnp.concatenate([style, outline], axis=-1))).reshape(len(style), 4, 4, -1)

        images = []
        for index, (size, grain) in enumerate(zip(self._block_sizes(), noise.grains, strict=True)):
            block = Block(
                self._channels(size), index < self.residual_blocks, self.uses_acm, self.norm, name=f"block{size}"
            )
            h = block(h, style, ops.shrink(layout, size), ops.shrink(objects, size), grain)
            if size == min(_ATTENTION_SIZE, self.sizes[-1]):
                gain = self.param("attention_gain", nn.initializers.zeros, h.shape[-1:]).astype(h.dtype)
                h += gain * SpatialAttention(name="attention")(h / math.sqrt(h.shape[-1]), text)
            if areas is not None:
                h = blend(h, areas)
            if size in self.sizes:
                to_image = Conv(3, use_bias=True, name=f"to_image{size}")
                images.append(jnp.tanh(to_image(h).astype(jnp.float32) / 2))
            if size == self.sizes[0]:
                self.sow("intermediates", "first_features", h)
                h = h if graft is None else graft.astype(h.dtype)
        return Generated(tuple(images))

    @nn.nowrap
    def _block_sizes(self) -> list[int]:
        return [8 << level for level in range((self.sizes[-1] // 8).bit_length())]

    @nn.nowrap
    def _channels(self, size: int) -> int:
        return max(min(64 * self.width // size, 6 * self.width), 1)
