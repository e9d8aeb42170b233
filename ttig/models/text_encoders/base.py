"""What every text encoder is: a vector for each word, and a network that reads those in order."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from ttig.structs import PADDING_ID, Text, Words


def _small_uniform(key: PRNGKeyArray, shape: tuple[int, ...], dtype: jnp.dtype) -> Array:
    return jax.random.uniform(key, shape, dtype, -0.1, 0.1)


class TextEncoder(nn.Module):
    vocabulary_size: int
    embedding_width: int
    width: int

    def setup(self) -> None:
        self.embedding = nn.Embed(self.vocabulary_size, self.embedding_width, embedding_init=_small_uniform)

    def __call__(self, word_ids: Int[Array, "B T"], dropout: float = 0.0) -> Text:
        """Padding must follow the words. A non-zero `dropout` needs the "dropout" random stream."""
        return self.read(Words(self.embedding(word_ids), word_ids != PADDING_ID), dropout)

    def read(self, words: Words, dropout: float = 0.0) -> Text:
        """Sampling calls this directly, as its words need not be in the vocabulary."""
        raise NotImplementedError
