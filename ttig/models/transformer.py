"""The two halves of a transformer's layer, which DINOv2 and BERT arrange differently."""

import flax.linen as nn
import jax
from jaxtyping import Array, Bool, Float


class SelfAttention(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"], present: Bool[Array, "B T"] | None = None) -> Float[Array, "B T D"]:
        def by_head(name: str) -> Array:
            return nn.Dense(x.shape[-1], dtype=x.dtype, name=name)(x).reshape(*x.shape[:2], self.heads, -1)

        allowed = None if present is None else present[:, None, None]
        attended = jax.nn.dot_product_attention(by_head("query"), by_head("key"), by_head("value"), mask=allowed)
        return nn.Dense(x.shape[-1], dtype=x.dtype, name="output")(attended.reshape(x.shape))


class FeedForward(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "B T D"]) -> Float[Array, "B T D"]:
        hidden = nn.gelu(nn.Dense(4 * x.shape[-1], dtype=x.dtype, name="widen")(x), approximate=False)
        return nn.Dense(x.shape[-1], dtype=x.dtype, name="narrow")(hidden)
