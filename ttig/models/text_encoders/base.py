"""What every text encoder is: a vector for each word, and a network that reads those in order."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ttig.models.towers import Weights
from ttig.structs import PADDING_ID, Params, Text, Words

type Meanings = Callable[[Sequence[str]], Float[np.ndarray, "N M"]]


def _small_uniform(key: PRNGKeyArray, shape: tuple[int, ...], dtype: jnp.dtype) -> Array:
    return jax.random.uniform(key, shape, dtype, -0.1, 0.1)


class TextModule(nn.Module):
    """A subclass defines `read`."""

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


class Tower(NamedTuple):
    """A frozen network that knows what any word means.

    Attributes:
        weights: How to read it.
        start: From its weights, and its companion files by name, to a function that gives each word a unit vector.
    """

    weights: Weights
    start: Callable[[Params, Mapping[str, epath.Path]], Meanings]


class TextEncoder(NamedTuple):
    """What `text.encoder` names.

    Attributes:
        module: Reads the vectors of a caption's words.
        tower: Gives those vectors. Without one they are learnt, and only the words of training captions have one.
    """

    module: type[TextModule]
    tower: Tower | None = None
