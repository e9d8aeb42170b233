"""Reads ImageNet weights with torchvision's names into our Inception and VGG."""

from collections.abc import Mapping

import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy
from etils import epath
from flax import traverse_util

from ttig.config import Config
from ttig.errors import UserError
from ttig.storage import buckets, folders, pytorch
from ttig.structs import Params

Tensors = Mapping[str, np.ndarray]

_FILE = "model.safetensors"
_VGG_LAYERS = {"conv1_1": "features.0", "conv1_2": "features.2", "conv2_1": "features.5", "conv2_2": "features.7"}
_INCEPTION_EPSILON = 1e-3
_LANDMARKS = {"inception": "Mixed_7c.branch_pool.conv.weight", "vgg": "features.7.weight"}
_USED = {"inception": ("Conv2d_", "Mixed_", "fc."), "vgg": tuple(f"{layer}." for layer in _VGG_LAYERS.values())}


def frozen_backbone(config: Config) -> Params:
    """The part of the image encoder's weights that is neither trained nor stored."""
    if config.image_encoder.backbone != "inception":
        return {}
    return {"backbone": inception(read(config.pretrained.inception, "inception"))}


def inception(tensors: Tensors) -> Params:
    """Folds each BatchNorm into the convolution before it."""
    params = {}
    for layer in (name.removesuffix(".conv.weight") for name in tensors if name.endswith(".conv.weight")):
        scale, bias, mean, variance = (
            tensors[f"{layer}.bn.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = scale / np.sqrt(variance + _INCEPTION_EPSILON)
        params[layer] = {"kernel": _kernel(tensors[f"{layer}.conv.weight"]) * gain, "bias": bias - mean * gain}
    return traverse_util.unflatten_dict(params, sep=".")


def vgg(tensors: Tensors) -> Params:
    return {
        ours: {"kernel": _kernel(tensors[f"{theirs}.weight"]), "bias": tensors[f"{theirs}.bias"]}
        for ours, theirs in _VGG_LAYERS.items()
    }


def read(source: str, network: str) -> Tensors:
    """What ttig uses of "inception" or "vgg", from a Hugging Face repository, a folder or a PyTorch file."""
    fix = f"Set --config.pretrained.{network} to a Hugging Face repository, a folder with its {_FILE}, or a .pth file."
    try:
        tensors = _read(epath.Path(source), _USED[network])
    except UserError:
        raise
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UserError(f"Cannot get the {network} weights from {source!r}: {reason}\n{fix}") from error
    if _LANDMARKS[network] not in tensors:
        raise UserError(f"{source} does not hold {network} weights: it has no {_LANDMARKS[network]}. {fix}")
    return tensors


def stage(config: Config, out: epath.Path) -> None:
    """Copies what ttig uses of each network to `out/NETWORK`. That leaves out 99.8% of VGG."""
    for network, source in config.pretrained.items():
        content = safetensors.numpy.save({name: np.array(x, order="C") for name, x in read(source, network).items()})
        (out / network).mkdir(parents=True, exist_ok=True)
        folders.write_bytes(out / network / _FILE, content)


def is_at_hand(source: str) -> bool:
    """Whether the weights are on disk or in a bucket, or were downloaded before."""
    try:
        return epath.Path(source).exists() or isinstance(huggingface_hub.try_to_load_from_cache(source, _FILE), str)
    except ValueError:  # Not a repository's name.
        return False


def _read(source: epath.Path, prefixes: tuple[str, ...]) -> Tensors:
    if source.suffix == ".pth":
        return {name: x for name, x in pytorch.read_state_dict(source).items() if name.startswith(prefixes)}
    if buckets.is_remote(source):
        source = buckets.local_copy(source, f"{source} at {(source / _FILE).stat().mtime}")
    path = source / _FILE if source.is_dir() else huggingface_hub.hf_hub_download(str(source), _FILE)
    with safetensors.safe_open(path, framework="numpy") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names if name.startswith(prefixes)}


def _kernel(weight: np.ndarray) -> np.ndarray:
    return weight.transpose(2, 3, 1, 0)  # OIHW -> HWIO
