"""The Inception-v3 behind IS, FID and KID. Two networks go by that name, and their scores differ."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from ttig import ops
from ttig.models.backbones import inception
from ttig.storage import folders
from ttig.storage.importers import pretrained
from ttig.structs import Params

_SIZE = 299
_CLASSES_OF_2015 = 1008


@dataclasses.dataclass(frozen=True)
class Classifier:
    params: Params
    head: Float[np.ndarray, "classes 2048"]
    head_bias: Float[np.ndarray, " classes"]

    @classmethod
    def unless_none(cls, source: str) -> "Classifier | None":
        return None if source == "none" else cls.load(source)

    @classmethod
    def load(cls, source: str) -> "Classifier":
        tensors = pretrained.read(source, "inception")
        return cls(inception.convert(tensors), tensors["fc.weight"], tensors["fc.bias"])

    @property
    def of_2015(self) -> bool:
        return len(self.head) == _CLASSES_OF_2015

    def describe(self) -> dict[str, str]:
        return {
            "network": "inception-2015" if self.of_2015 else "inception-torchvision",
            "network_weights": folders.digest(self.params, self.head),
            "resize": f"bilinear to {_SIZE}, as {'TensorFlow 1' if self.of_2015 else 'PyTorch'}, no antialiasing",
        }

    def features(self, params: Params, pixels: UInt8[Array, "B H H 3"]) -> Float[Array, "B 2048"]:
        """`params` is the field of that name, on the devices."""
        images = (_resize_as_tensorflow_1(pixels) - 128) / 128 if self.of_2015 else ops.from_pixels(pixels)
        return inception.Inception(_SIZE, of_2015=self.of_2015).bind({"params": params})(images).pooled

    def logits(self, features: Float[np.ndarray, "N 2048"]) -> Float[np.ndarray, "N classes"]:
        """The original Inception Score leaves the bias out."""
        return features @ self.head.T + (0 if self.of_2015 else self.head_bias)


def default_batch_size() -> int:
    """For each device. One picture's activations stay in a CPU's cache, which is worth more than larger matrices."""
    return 1 if jax.default_backend() == "cpu" else 32


def _resize_as_tensorflow_1(pixels: UInt8[Array, "B H H 3"]) -> Float[Array, "B 299 299 3"]:
    """It lines up the pixels' corners, not their centres."""
    side = pixels.shape[1]
    positions = np.minimum(np.arange(_SIZE) * side / _SIZE, side - 1)
    weights = np.maximum(1 - np.abs(positions[:, None] - np.arange(side)), 0).astype(np.float32)
    return jnp.einsum("yh,bhwc,xw->byxc", weights, pixels.astype(jnp.float32), weights)
