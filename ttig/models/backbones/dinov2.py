"""DINOv2-small (Oquab et al., 2023): a vision transformer that was trained without labels."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from ttig import ops
from ttig.models import towers
from ttig.models.backbones.base import Backbone
from ttig.models.layers import Conv
from ttig.models.transformer import FeedForward, SelfAttention
from ttig.structs import Maps, Params

PATCH, _WIDTH, _HEADS, _LAYERS = 14, 384, 6, 12
_TRAINED_GRID = 37  # Patches along a side, for which it has position vectors.
_MAPPED_LAYERS = (3, 6, 9)


class Layer(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "B T D"]) -> Float[Array, "B T D"]:
        x += SelfAttention(_HEADS, name="attention")(nn.LayerNorm(dtype=x.dtype, name="norm1")(x))
        return x + FeedForward(name="feed_forward")(nn.LayerNorm(dtype=x.dtype, name="norm2")(x))


@jax.jit
def _apply_layer(params: Params, x: Float[Array, "B T D"]) -> Float[Array, "B T D"]:
    """It is traced once for all layers."""
    return Layer(parent=None).bind({"params": params})(x)


class Dinov2(nn.Module):
    """Its maps are the patches after every third layer, and its pooled vector is the class token."""

    input_size: int = 224
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        self.patches = Conv(_WIDTH, (PATCH, PATCH), PATCH, padded=False, use_bias=True)

    def first_layer(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B _ _ 384"]:
        resized = ops.resize(images, self.input_size)
        return self.patches(towers.imagenet_normalised(resized).astype(self.dtype))

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> Maps:
        patches = self.first_layer(images)
        batch, side = patches.shape[:2]
        class_token = self.param("class_token", nn.initializers.zeros, (1, 1, _WIDTH))
        positions = self.param("positions", nn.initializers.zeros, (_TRAINED_GRID, _TRAINED_GRID, _WIDTH))
        resampling = _bicubic(side)
        placed = patches + jnp.einsum("yi,ijc,xj->yxc", resampling, positions, resampling)
        x = jnp.concatenate([class_token.repeat(batch, axis=0), placed.reshape(batch, -1, _WIDTH)], axis=1)
        x, maps = x.astype(self.dtype), []
        for number in range(1, _LAYERS + 1):
            name = f"layer{number}"
            x = Layer(name=name)(x) if self.is_initializing() else _apply_layer(self.variables["params"][name], x)
            if number in _MAPPED_LAYERS:
                maps.append(x[:, 1:].reshape(patches.shape))
        x = nn.LayerNorm(name="norm")(x)
        grid = x[:, 1:].reshape(patches.shape).astype(self.dtype)
        return Maps(grid, x[:, 0], (*maps, grid))


def _bicubic(side: int) -> Float[np.ndarray, "side 37"]:
    """PyTorch's resampling matrix. It has a = −0.75 and repeats the edges, where JAX's has −0.5 and does not."""
    centres = (np.arange(side) + 0.5) * _TRAINED_GRID / side - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    d, a = np.abs(taps - centres[:, None]), -0.75
    weights = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4))
    reads = taps.clip(0, _TRAINED_GRID - 1)[..., None] == np.arange(_TRAINED_GRID)
    return np.sum(weights[..., None] * reads, axis=1, dtype=np.float32)


def convert(tensors: towers.Tensors) -> Params:
    """Each LayerScale is folded into the dense layer before it, and the class token's position into the token."""

    def scaled(dense: str, scale: str) -> Params:
        return {part: x * tensors[f"{scale}.lambda1"] for part, x in towers.linear(tensors, dense).items()}

    positions = tensors["embeddings.position_embeddings"]
    params = {
        "patches": towers.conv(tensors, "embeddings.patch_embeddings.projection"),
        "class_token": tensors["embeddings.cls_token"] + positions[:, :1],
        "positions": positions[0, 1:].reshape(_TRAINED_GRID, _TRAINED_GRID, _WIDTH),
        "norm": towers.layer_norm(tensors, "layernorm"),
    }
    for index in range(_LAYERS):
        layer = f"encoder.layer.{index}"
        inputs = {
            name: towers.linear(tensors, f"{layer}.attention.attention.{name}") for name in ("query", "key", "value")
        }
        params[f"layer{index + 1}"] = {
            "norm1": towers.layer_norm(tensors, f"{layer}.norm1"),
            "attention": inputs | {"output": scaled(f"{layer}.attention.output.dense", f"{layer}.layer_scale1")},
            "norm2": towers.layer_norm(tensors, f"{layer}.norm2"),
            "feed_forward": {
                "widen": towers.linear(tensors, f"{layer}.mlp.fc1"),
                "narrow": scaled(f"{layer}.mlp.fc2", f"{layer}.layer_scale2"),
            },
        }
    return params


WEIGHTS = towers.Weights(
    "facebook/dinov2-small", ("embeddings.", "encoder.", "layernorm."), "encoder.layer.11.layer_scale2.lambda1", convert
)
BACKBONE = Backbone(lambda settings, dtype: Dinov2(settings.input_size, dtype), WEIGHTS, resizes=True)
