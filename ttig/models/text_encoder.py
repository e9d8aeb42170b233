"""The bidirectional LSTM that turns word ids into word and sentence vectors."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from ttig.structs import PADDING_ID, Text


def _small_uniform(key: PRNGKeyArray, shape: tuple[int, ...], dtype: jnp.dtype) -> Array:
    return jax.random.uniform(key, shape, dtype, -0.1, 0.1)


class TextEncoder(nn.Module):
    vocabulary_size: int
    embedding_width: int
    width: int

    @nn.compact
    def __call__(self, word_ids: Int[Array, "B T"], dropout: float = 0.0) -> Text:
        """Padding must follow the words. A non-zero `dropout` needs the "dropout" random stream."""
        word_mask = word_ids != PADDING_ID
        embed = nn.Embed(self.vocabulary_size, self.embedding_width, embedding_init=_small_uniform, name="embedding")
        embedded = nn.Dropout(dropout, deterministic=False, name="dropout")(embed(word_ids))
        words, finals = [], []
        for name, reverse in (("forward", False), ("backward", True)):
            cell = nn.OptimizedLSTMCell(self.width // 2, name=name)
            rnn = nn.RNN(cell, return_carry=True, reverse=reverse, keep_order=True, name=f"{name}_scan")
            (_, final), outputs = rnn(embedded, seq_lengths=word_mask.sum(axis=-1))
            words.append(outputs)
            finals.append(final)
        return Text(
            words=jnp.concatenate(words, axis=-1) * word_mask[..., None],
            sentence=jnp.concatenate(finals, axis=-1),
            word_mask=word_mask,
        )
