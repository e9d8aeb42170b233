"""The paper's text encoder: a bidirectional LSTM over embeddings that it learns."""

import flax.linen as nn
import jax.numpy as jnp

from ttig.models.text_encoders.base import TextModule
from ttig.structs import Text, Words


class BiLstm(TextModule):
    @nn.compact
    def read(self, words: Words, dropout: float = 0.0) -> Text:
        embedded = nn.Dropout(dropout, deterministic=False, name="dropout")(words.vectors)
        outputs, finals = [], []
        for name, reverse in (("forward", False), ("backward", True)):
            cell = nn.OptimizedLSTMCell(self.width // 2, name=name)
            rnn = nn.RNN(cell, return_carry=True, reverse=reverse, keep_order=True, name=f"{name}_scan")
            (_, final), output = rnn(embedded, seq_lengths=words.word_mask.sum(axis=-1))
            outputs.append(output)
            finals.append(final)
        return Text(
            words=jnp.concatenate(outputs, axis=-1) * words.word_mask[..., None],
            sentence=jnp.concatenate(finals, axis=-1),
            word_mask=words.word_mask,
        )
