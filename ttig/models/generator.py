"""The paper's multi-stage generator."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from ttig import ops
from ttig.models.affine import AffineCombination, concatenate_mask, layout_of
from ttig.models.attention import ChannelAttention, SpatialAttention
from ttig.models.blending import Areas, blend
from ttig.models.layers import Conv, ResidualBlock, UpBlock, dense
from ttig.models.normalisation import NORMS
from ttig.structs import Generated, Noise, Text


class ConditioningAugmentation(nn.Module):
    """Draws c = μ + σε around the sentence. Returns c, μ and log σ²."""

    @nn.compact
    def __call__(self, sentence: Float[Array, "B D"], epsilon: Float[Array, "B E"]) -> tuple[Array, Array, Array]:
        moments = nn.glu(dense(sentence, 4 * epsilon.shape[-1], "moments", use_bias=True))
        mean, log_variance = jnp.split(moments, 2, axis=-1)
        return mean + jnp.exp(log_variance / 2) * epsilon, mean, log_variance


class Stem(nn.Module):
    """Grows [c, z] from 4×4 to `size`, halving the channels at each doubling, down to `features`."""

    size: int
    features: int
    norm: str
    uses_acm: bool  # Before each doubling.

    @nn.compact
    def __call__(self, code: Float[Array, "B C"], layout: Float[Array, "B H W M"]) -> Float[Array, "B size size F"]:
        channels = self.features * self.size // 4
        h = NORMS[self.norm](nn.glu, name="norm")(dense(code, 2 * 4 * 4 * channels, "dense"))
        h = h.reshape(-1, 4, 4, channels)
        while (size := 2 * h.shape[1]) <= self.size:
            if self.uses_acm:
                h = AffineCombination(self.features // 2, name=f"acm{size}")(h, ops.shrink(layout, size))
            h = UpBlock(h.shape[-1] // 2, self.norm, name=f"up{size}")(h)
        return h


class Stage(nn.Module):
    """Attention to the words, ACM, residual blocks and upsampling. Returns features and their image."""

    width: int
    residual_blocks: int
    spatial_attention: bool
    channel_attention: bool  # It reads the spatial attention's output.
    uses_acm: bool
    norm: str

    @nn.compact
    def __call__(
        self, h: Float[Array, "B H W C"], text: Text, layout: Float[Array, "B 2*H 2*W M"], areas: Areas | None
    ) -> tuple[Float[Array, "B 2*H 2*W width"], Float[Array, "B 2*H 2*W 3"]]:
        if self.spatial_attention:
            parts = [h, SpatialAttention(name="spatial_attention")(h, text)]
            if self.channel_attention:
                parts.append(ChannelAttention(name="channel_attention")(parts[1], text))
            h = jnp.concatenate(parts, axis=-1)
        h = AffineCombination(self.width, name="acm")(h, layout) if self.uses_acm else concatenate_mask(h, layout)
        for index in range(self.residual_blocks):
            h = ResidualBlock(self.norm, name=f"residual{index}")(h)
        h = UpBlock(self.width, self.norm, name="up")(h)
        if areas is not None:
            h = blend(h, areas)
        return h, jnp.tanh(Conv(3, name="to_image")(h).astype(jnp.float32))


class Generator(nn.Module):
    """Makes one image per stage. Given `batch_stats`, each example is independent of the others."""

    sizes: tuple[int, ...]
    width: int
    noise_width: int
    condition_width: int
    residual_blocks: int
    classes: int = 0  # With 0, the mask is binary. Otherwise ids 1, 2, ... each have a channel.
    dtype: DTypeLike = jnp.float32
    uses_acm: bool = True
    channel_attention: bool = True
    norm: str = "batch"
    stem_acm: bool = False

    @nn.nowrap
    def draw_noise(self, key: PRNGKeyArray, batch_size: int) -> Noise:
        values = jax.random.normal(key, (batch_size, self.noise_width + self.condition_width))
        return Noise(z=values[:, : self.noise_width], epsilon=values[:, self.noise_width :])

    @nn.compact
    def __call__(
        self,
        segmentation: UInt8[Array, "B H W"],
        text: Text,
        noise: Noise,
        graft: Float[Array, "B _ _ C"] | None = None,
        areas: Areas | None = None,
    ) -> Generated:
        """`graft` replaces the features that the first stage passes on (Fig. 8). `blend` describes `areas`."""
        layout = layout_of(segmentation, self.classes, self.dtype)
        assert noise.epsilon is not None
        condition, mean, log_variance = ConditioningAugmentation(name="conditioning")(text.sentence, noise.epsilon)
        code = jnp.concatenate([condition, noise.z], axis=-1).astype(self.dtype)
        h = Stem(self.sizes[0] // 2, 2 * self.width, self.norm, self.stem_acm, name="stem")(code, layout)
        images = []
        for index, size in enumerate(self.sizes):
            later = index > 0
            blocks = self.residual_blocks if later else 1
            stage = Stage(
                self.width, blocks, later, self.channel_attention, self.uses_acm, self.norm, name=f"stage{index + 1}"
            )
            h, image = stage(h, text, ops.shrink(layout, size), areas)
            if not later:
                self.sow("intermediates", "first_features", h)
                h = h if graft is None else graft.astype(h.dtype)
            images.append(image)
        return Generated(tuple(images), mean, log_variance)
