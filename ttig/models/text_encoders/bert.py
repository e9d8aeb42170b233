"""all-MiniLM-L6-v2 (Reimers and Gurevych, 2019): a small BERT whose mean output is a text's meaning. Always frozen."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ttig import ops
from ttig.models import towers
from ttig.models.transformer import FeedForward, SelfAttention
from ttig.structs import Params

WIDTH = 384
PADDING_PIECE = 0
TOKENIZER = "tokenizer.json"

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


WEIGHTS = towers.Weights(("embeddings.", "encoder."), "encoder.layer.5.output.LayerNorm.weight", convert, (TOKENIZER,))
