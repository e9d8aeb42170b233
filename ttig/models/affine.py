"""The affine combination module, through which the mask enters the generator."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8

from ttig import ops
from ttig.models.layers import Conv, leaky_relu


class AffineCombination(nn.Module):
    """h' = h ⊙ W(S) + b(S) (Eq. 2).

    The mask arrives at twice the size of h, so that its edges are as sharp as the stage's output. Biases and
    W = 1 + conv keep h alive where S = 0.
    """

    mask_width: int
    reach: int = 3  # The side of the kernel that makes W and b.

    @nn.compact
    def __call__(self, h: Float[Array, "B H W C"], layout: Float[Array, "B 2*H 2*W M"]) -> Float[Array, "B H W C"]:
        encoder = Conv(self.mask_width, (4, 4), stride=2, use_bias=True, name="mask_encoder")
        encoded = leaky_relu(encoder(layout.astype(h.dtype)))
        affine = Conv(2 * h.shape[-1], (self.reach, self.reach), use_bias=True, name="affine")
        scale, shift = jnp.split(affine(encoded), 2, axis=-1)
        return h * (1 + scale) + shift


def layout_of(segmentation: UInt8[Array, "B H W"], classes: int, dtype: DTypeLike) -> Float[Array, "B H W M"]:
    """With no classes, the binary mask. Otherwise ids 1, 2, ... each have a channel."""
    return nn.one_hot(segmentation, 1 + classes, dtype=dtype)[..., 1:] if classes else ops.objects_of(segmentation)


def concatenate_mask(h: Float[Array, "B H W C"], layout: Float[Array, "B 2*H 2*W M"]) -> Float[Array, "B H W C+4*M"]:
    """The baseline that the ACM replaces. Each 2×2 block of the mask becomes channels, so it sees as much detail."""
    blocks = [layout[:, row::2, column::2].astype(h.dtype) for row in (0, 1) for column in (0, 1)]
    return jnp.concatenate([h, *blocks], axis=-1)
