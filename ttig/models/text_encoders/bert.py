"""all-MiniLM-L6-v2 (Reimers and Gurevych, 2019): a small BERT whose mean output is a text's meaning. Always frozen."""

import functools
from collections.abc import Mapping, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jaxtyping import Array, Float, Int

from ttig import ops
from ttig.models import towers
from ttig.models.text_encoders.base import Tower
from ttig.models.transformer import FeedForward, SelfAttention
from ttig.runtime import sharding
from ttig.structs import Params
from ttig.text.word_pieces import PADDING_PIECE, WordPieces

WIDTH = 384

_TOKENIZER = "tokenizer.json"
_WORDS_AT_ONCE = 128
_PIECES, _POSITIONS, _HEADS, _LAYERS = 30_522, 512, 12, 6
_EPSILON = 1e-12


class MiniLm(nn.Module):
    @nn.compact
    def __call__(self, pieces: Int[Array, "B T"]) -> Float[Array, "B 384"]:
        """A unit vector for each row of word pieces."""
        present = pieces != PADDING_PIECE
        positions = self.param("positions", nn.initializers.zeros, (_POSITIONS, WIDTH))
        x = nn.Embed(_PIECES, WIDTH, name="pieces")(pieces) + positions[: pieces.shape[1]]
        x = nn.LayerNorm(_EPSILON, name="norm")(x)
        for number in range(1, _LAYERS + 1):
            attended = SelfAttention(_HEADS, name=f"attention{number}")(x, present)
            x = nn.LayerNorm(_EPSILON, name=f"attention_norm{number}")(x + attended)
            x = nn.LayerNorm(_EPSILON, name=f"norm{number}")(x + FeedForward(name=f"feed_forward{number}")(x))
        return ops.unit(jnp.sum(x * present[..., None], axis=1))


class WordMeanings:
    """Reads each word alone."""

    def __init__(self, params: Params, companions: Mapping[str, epath.Path]) -> None:
        self._variables = {"params": jax.device_put(params)}
        self._pieces = WordPieces(companions[_TOKENIZER])
        self._apply = sharding.jit(MiniLm().apply)

    def __call__(self, words: Sequence[str]) -> Float[np.ndarray, "N 384"]:
        if not words:
            return np.zeros((0, WIDTH), np.float32)
        at_once = 1 if len(words) == 1 else _WORDS_AT_ONCE  # Sampling asks for one word at a time.
        with jax.default_matmul_precision("highest"):  # So that a word gets the same vector on any device.
            return ops.in_chunks(functools.partial(self._apply, self._variables), self._pieces(words), at_once)


def convert(tensors: towers.Tensors) -> Params:
    """Every text is BERT's "first sentence", whose vector is folded into the positions."""
    first_sentence = tensors["embeddings.token_type_embeddings.weight"][0]
    params = {
        "pieces": {"embedding": tensors["embeddings.word_embeddings.weight"]},
        "positions": tensors["embeddings.position_embeddings.weight"] + first_sentence,
        "norm": towers.layer_norm(tensors, "embeddings.LayerNorm"),
    }
    for number in range(1, _LAYERS + 1):
        layer = f"encoder.layer.{number - 1}"
        inputs = {name: towers.linear(tensors, f"{layer}.attention.self.{name}") for name in ("query", "key", "value")}
        params[f"attention{number}"] = inputs | {"output": towers.linear(tensors, f"{layer}.attention.output.dense")}
        params[f"attention_norm{number}"] = towers.layer_norm(tensors, f"{layer}.attention.output.LayerNorm")
        params[f"feed_forward{number}"] = {
            "widen": towers.linear(tensors, f"{layer}.intermediate.dense"),
            "narrow": towers.linear(tensors, f"{layer}.output.dense"),
        }
        params[f"norm{number}"] = towers.layer_norm(tensors, f"{layer}.output.LayerNorm")
    return params


WEIGHTS = towers.Weights(
    "sentence-transformers/all-MiniLM-L6-v2",
    ("embeddings.", "encoder."),
    "encoder.layer.5.output.LayerNorm.weight",
    convert,
    (_TOKENIZER,),
)
TOWER = Tower(WEIGHTS, WordMeanings)
