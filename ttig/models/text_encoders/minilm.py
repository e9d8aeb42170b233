"""A small head over frozen word vectors, which `lexicon.py` derives from MiniLM."""

import flax.linen as nn
import jax.numpy as jnp

from ttig import ops
from ttig.models.text_encoders.base import TextModule
from ttig.structs import Text, Words


class MiniLmHead(TextModule):
    """Each word sees its two neighbours, and the sentence is a weighted mean. Outputs have a mean square of 1."""

    @nn.compact
    def read(self, words: Words, dropout: float = 0.0) -> Text:
        hidden, present = 3 * self.width // 2, words.word_mask[..., None]
        vectors = nn.Dropout(dropout, deterministic=False, name="dropout")(words.vectors)
        alone = nn.silu(nn.Dense(hidden, name="word")(vectors)) * present
        padded = jnp.pad(alone, ((0, 0), (1, 1), (0, 0)))
        neighbours = jnp.concatenate([padded[:, :-2], alone, padded[:, 2:]], axis=-1)
        in_context = alone + nn.silu(nn.Dense(hidden, name="context")(neighbours))
        importance = ops.masked_softmax(nn.Dense(1, name="importance")(in_context)[..., 0], words.word_mask)
        mean = jnp.einsum("bt,btd->bd", importance, in_context)

        # Words take the sentence's last layers, so that they lie in the space that it shares with images.
        together = jnp.concatenate([mean[:, None], in_context], axis=1)
        outputs = nn.Dense(self.width, name="output")(nn.silu(nn.Dense(hidden, name="mix")(together)))
        outputs = self.width**0.5 * ops.unit(outputs)
        return Text(words=outputs[:, 1:] * present, sentence=outputs[:, 0], word_mask=words.word_mask)
