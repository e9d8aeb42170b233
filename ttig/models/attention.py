"""The two ways in which the generator's later stages read the words."""

import flax.linen as nn
from jaxtyping import Array, Float

from ttig.models.layers import dense
from ttig.ops import attend_to_words
from ttig.structs import Text


class SpatialAttention(nn.Module):
    """Each pixel takes a softmax over the words, projected to C."""

    @nn.compact
    def __call__(self, h: Float[Array, "B H W C"], text: Text) -> Float[Array, "B H W C"]:
        pixels = h.reshape(h.shape[0], -1, h.shape[-1])
        words = dense(text.words.astype(h.dtype), pixels.shape[-1], "projection")
        attended, weights = attend_to_words(pixels, words, text.word_mask)
        self.sow("intermediates", "weights", weights.reshape(*h.shape[:3], -1))
        return attended.reshape(h.shape)


class ChannelAttention(nn.Module):
    """Each channel takes a softmax over the words, projected to H·W."""

    @nn.compact
    def __call__(self, h: Float[Array, "B H W C"], text: Text) -> Float[Array, "B H W C"]:
        channels = h.reshape(h.shape[0], -1, h.shape[-1]).mT
        words = dense(text.words.astype(h.dtype), channels.shape[-1], "projection")
        attended, _ = attend_to_words(channels, words, text.word_mask)
        return attended.mT.reshape(h.shape)
