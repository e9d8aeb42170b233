"""What pretrained networks share: the record of their weights, and conversions from PyTorch's layouts."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ttig.structs import Params

type Tensors = Mapping[str, np.ndarray]

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


class Weights(NamedTuple):
    """Where a pretrained network's weights are, and how to read them.

    Attributes:
        source: The default of its setting in `config.pretrained`: a Hugging Face repository, a folder with a
            model.safetensors, or a .pth file.
        prefixes: Of the names of the tensors that are used.
        landmark: A tensor that tells this network from others.
        convert: From PyTorch's names and layouts to the Flax module's.
        companions: Files that it needs beside its weights.
    """

    source: str
    prefixes: tuple[str, ...]
    landmark: str
    convert: Callable[[Tensors], Params]
    companions: tuple[str, ...] = ()


def imagenet_normalised(images: Float[Array, "B H W 3"]) -> Float[Array, "B H W 3"]:
    """From [-1, 1] to ImageNet's mean and deviation."""
    return ((images + 1) / 2 - jnp.array(_IMAGENET_MEAN)) / jnp.array(_IMAGENET_STD)


def conv(tensors: Tensors, name: str) -> Params:
    return {"kernel": _kernel(tensors[f"{name}.weight"]), "bias": tensors[f"{name}.bias"]}


def conv_and_norm(tensors: Tensors, conv: str, norm: str, epsilon: float) -> Params:
    """One convolution that equals a convolution followed by a frozen BatchNorm."""
    gain = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + epsilon)
    bias = tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * gain
    return {"kernel": _kernel(tensors[f"{conv}.weight"]) * gain, "bias": bias}


def linear(tensors: Tensors, name: str) -> Params:
    return {"kernel": tensors[f"{name}.weight"].T, "bias": tensors[f"{name}.bias"]}


def layer_norm(tensors: Tensors, name: str) -> Params:
    return {"scale": tensors[f"{name}.weight"], "bias": tensors[f"{name}.bias"]}


def _kernel(weight: np.ndarray) -> np.ndarray:
    return weight.transpose(2, 3, 1, 0)  # OIHW -> HWIO
