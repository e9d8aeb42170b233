"""Reads torchvision's ImageNet weights, as timm publishes them, into our Inception and VGG."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy
from etils import epath
from flax import traverse_util

from ttig.config import Config
from ttig.errors import UserError
from ttig.storage import buckets, folders
from ttig.structs import Params

_FILE = "model.safetensors"
_VGG_LAYERS = {"conv1_1": "features.0", "conv1_2": "features.2", "conv2_1": "features.5", "conv2_2": "features.7"}
_INCEPTION_EPSILON = 1e-3
_LANDMARKS = {"inception": "Mixed_7c.branch_pool.conv.weight", "vgg": "features.7.weight"}


def frozen_backbone(config: Config) -> Params:
    """The part of the image encoder's weights that is neither trained nor stored."""
    if config.image_encoder.backbone != "inception":
        return {}
    return {"backbone": inception(config.pretrained.inception)}


def inception(source: str) -> Params:
    """Folds each BatchNorm into the convolution before it."""
    params = {}
    with _open(source, "inception") as file:
        names = file.keys()
        for name in names:
            layer = name.removesuffix(".conv.weight")
            if layer == name or layer.startswith("AuxLogits"):
                continue
            scale, bias, mean, variance = (
                file.get_tensor(f"{layer}.bn.{part}") for part in ("weight", "bias", "running_mean", "running_var")
            )
            gain = scale / np.sqrt(variance + _INCEPTION_EPSILON)
            params[layer] = {"kernel": _kernel(file, name) * gain, "bias": bias - mean * gain}
    return traverse_util.unflatten_dict(params, sep=".")


def vgg(source: str) -> Params:
    with _open(source, "vgg") as file:
        return {
            ours: {"kernel": _kernel(file, f"{theirs}.weight"), "bias": file.get_tensor(f"{theirs}.bias")}
            for ours, theirs in _VGG_LAYERS.items()
        }


def stage(config: Config, out: epath.Path) -> None:
    """Copies what ttig reads of each network to `out/NETWORK`. That leaves out 99.8% of VGG."""
    for network, source in config.pretrained.items():
        with _open(source, network) as file:
            names = file.keys()
            used = [name for name in names if network != "vgg" or name.rpartition(".")[0] in _VGG_LAYERS.values()]
            (out / network).mkdir(parents=True, exist_ok=True)
            folders.write_bytes(out / network / _FILE, safetensors.numpy.save({n: file.get_tensor(n) for n in used}))


def is_at_hand(source: str) -> bool:
    """Whether the weights are in a folder or were downloaded before."""
    if (epath.Path(source) / _FILE).exists():
        return True
    try:
        return isinstance(huggingface_hub.try_to_load_from_cache(source, _FILE), str)
    except ValueError:  # Not a repository's name.
        return False


def _kernel(file: Any, name: str) -> np.ndarray:
    return file.get_tensor(name).transpose(2, 3, 1, 0)  # OIHW -> HWIO


@contextmanager
def _open(source: str, network: str) -> Iterator[Any]:
    fix = f"Set --config.pretrained.{network} to a Hugging Face repository or a folder with its {_FILE}."
    try:
        folder = epath.Path(source)
        if buckets.is_remote(folder):
            folder = buckets.local_copy(folder, f"{folder} at {(folder / _FILE).stat().mtime}")
        path = str(folder / _FILE) if folder.is_dir() else huggingface_hub.hf_hub_download(source, _FILE)
        file = safetensors.safe_open(path, framework="numpy")
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UserError(f"Cannot get the {network} weights from {source!r}: {reason}\n{fix}") from error
    with file:
        names = file.keys()
        if (landmark := _LANDMARKS[network]) not in names:
            raise UserError(f"{path} does not hold {network} weights: it has no {landmark}. {fix}")
        yield file
