"""A small U-Net that tells objects from background, to judge whether pictures follow their masks."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from ttig.models.layers import Conv, leaky_relu

_WIDTHS = (8, 16, 32, 64)


class Segmenter(nn.Module):
    """Takes images in [-1, 1], whose side is a multiple of 8. Returns the logit of "object" for each pixel."""

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B H W"]:
        def block(x: Array, width: int, name: str, halves: bool = False) -> Array:
            size, stride = ((4, 4), 2) if halves else ((3, 3), 1)
            return leaky_relu(Conv(width, size, stride, use_bias=True, name=name)(x))

        x, skips = block(images, _WIDTHS[0], "first"), []
        for width in _WIDTHS[1:]:
            skips.append(x)
            x = block(x, width, f"down{width}", halves=True)
        x = block(x, _WIDTHS[-1], "middle")
        for skip in reversed(skips):
            width = skip.shape[-1]
            doubled = block(x, width, f"up{width}").repeat(2, axis=1).repeat(2, axis=2)
            x = block(jnp.concatenate([doubled, skip], axis=-1), width, f"merge{width}")
        return Conv(1, (1, 1), use_bias=True, name="logit")(x)[..., 0]
