"""The discriminator of one stage."""

from collections.abc import Mapping
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from ttig.models.layers import Conv, leaky_relu
from ttig.models.normalisation import BatchNorm


class Features(NamedTuple):
    middle: Float[Array, "B H W _"]
    top: Float[Array, "B 4 4 _"]


class Block(nn.Module):
    """A 3×3 convolution, or a 4×4 one that halves the image, then BatchNorm and leaky ReLU."""

    features: int
    normalised: bool
    halves: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W C"]) -> Float[Array, "*B _ _ O"]:
        size, stride = ((4, 4), 2) if self.halves else ((3, 3), 1)
        x = Conv(self.features, size, stride, name="conv")(x)
        return BatchNorm(leaky_relu, name="norm")(x) if self.normalised else leaky_relu(x)


class Discriminator(nn.Module):
    """A trunk and three heads. Images carry the mask as a fourth channel, read only if `sees_mask`."""

    size: int
    width: int
    text_width: int
    normalised: bool
    sees_mask: bool
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        widths = [self.width << level for level in range((self.size // 8).bit_length())]
        self.down = [Block(w, self.normalised and w > self.width, halves=True) for w in widths]
        self.narrow = [Block(w, self.normalised) for w in reversed(widths[3:-1])]
        self.joint = Block(min(widths[-1], 8 * self.width), self.normalised)
        self.unconditional_logit = Conv(1, (4, 4), padded=False, use_bias=True)
        self.conditional_logit = Conv(1, (4, 4), padded=False, use_bias=True)
        self.region_projection = Conv(self.text_width, (1, 1))

    def encode(self, batches: Mapping[str, Float[Array, "B H W 4"]]) -> dict[str, Features]:
        """Runs the trunk over several named batches in one pass. Each keeps its own batch statistics."""
        x = jnp.stack(list(batches.values()), axis=1)  # Behind B, so that the sharded axis stays first.
        x = (x if self.sees_mask else x[..., :3]).astype(self.dtype)
        maps = {}
        for block in self.down:
            x = block(x)
            maps[x.shape[-2]] = x
        for block in self.narrow:
            x = block(x)
        middle = maps[min(max(self.size // 4, 4), 16)]
        return {name: Features(middle[:, index], x[:, index]) for index, name in enumerate(batches)}

    def unconditional(self, features: Features) -> Float[Array, " B"]:
        return self.unconditional_logit(features.top).ravel().astype(jnp.float32)

    def conditional(self, features: Features, sentence: Float[Array, "B D"]) -> Float[Array, " B"]:
        tiled = jnp.tile(sentence[:, None, None].astype(self.dtype), (1, 4, 4, 1))
        joint = self.joint(jnp.concatenate([features.top, tiled], axis=-1))
        return self.conditional_logit(joint).ravel().astype(jnp.float32)

    def regions(self, features: Features) -> Float[Array, "B R D"]:
        """The mid-level feature map at the text's width, for the word-level loss."""
        projected = self.region_projection(features.middle).astype(jnp.float32)
        return projected.reshape(projected.shape[0], -1, self.text_width)

    def __call__(self, images: Float[Array, "B H W 4"], sentence: Float[Array, "B D"]) -> tuple[Array, ...]:
        """All three heads on one batch."""
        features = self.encode({"images": images})["images"]
        return self.unconditional(features), self.conditional(features, sentence), self.regions(features)
