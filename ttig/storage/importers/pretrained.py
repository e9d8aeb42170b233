"""Reads the weights of the frozen networks, from Hugging Face, a folder or a PyTorch file."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy
from etils import epath

from ttig import config as configs
from ttig.errors import UserError, as_os_errors
from ttig.models.backbones import BACKBONES
from ttig.models.text_encoders import TEXT_ENCODERS
from ttig.models.text_encoders.base import Meanings
from ttig.models.towers import Tensors, Weights
from ttig.storage import buckets, files, folders, hub
from ttig.storage.importers import pytorch
from ttig.structs import Params

COPIES_VARIABLE = "TTIG_PRETRAINED"  # Names a folder written by `ttig stage`, for sampling and scoring.

_FILE = "model.safetensors"


class Language(NamedTuple):
    """A text encoder's tower, ready to use."""

    meanings: Meanings
    digest: str


def needed(config: configs.Config) -> dict[str, str]:
    """The source of each network that training or scoring with this config reads."""
    names = {"inception", config.text.encoder, configs.scoring_network(config), *configs.trained_with(config)}
    return {name: source for name, source in config.pretrained.items() if name in names and source != "none"}


def source_of(config: configs.Config, network: str) -> str:
    """For a stored config, which takes no overrides. A copy in the environment's folder saves a download."""
    named, copies = config.pretrained[network], os.environ.get(COPIES_VARIABLE)
    if not copies or named == "none" or epath.Path(named).exists():
        return named
    copy = epath.Path(copies) / network
    return str(copy) if copy.exists() else named


def frozen_backbone(config: configs.Config, hashes: Mapping[str, str] | None = None) -> Params:
    """The part of the image encoder's weights that is neither trained nor stored. `hashes` are as for `load`."""
    name = config.image_encoder.backbone
    return {"backbone": load(config.pretrained[name], name, hashes)} if BACKBONES[name].weights else {}


def language(source: str, network: str, hashes: Mapping[str, str] | None = None) -> Language:
    """`hashes` are as for `load`."""
    tower = TEXT_ENCODERS[network].tower
    assert tower
    params = load(source, network, hashes)
    companions = {name: locate(source, network, name) for name in tower.weights.companions}
    return Language(tower.start(params, companions), folders.digest(params))


def load(source: str, network: str, hashes: Mapping[str, str] | None = None) -> Params:
    """The weights as the network's Flax module takes them. If `hashes` names the network, they must match."""
    tensors = read(source, network)
    with _blaming(source, network):
        params = _weights(network).convert(tensors)
    if hashes and network in hashes and (found := folders.digest(params)) != hashes[network]:
        raise UserError(
            f"The {network} weights in {source} have the hash {found}, but training used others, with the hash "
            f"{hashes[network]}. {_fix(network)}"
        )
    return params


def read(source: str, network: str) -> Tensors:
    """The tensors that ttig uses of a network, under PyTorch's names."""
    weights = _weights(network)
    with _blaming(source, network):
        if source.endswith(".pth"):
            stored = pytorch.read_state_dict(epath.Path(source))
            tensors = {name: x for name, x in stored.items() if name.startswith(weights.prefixes)}
        else:
            with safetensors.safe_open(locate(source, network), framework="numpy") as file:
                names = file.keys()
                tensors = {name: file.get_tensor(name) for name in names if name.startswith(weights.prefixes)}
    if weights.landmark not in tensors:
        raise UserError(f"{source} does not hold {network} weights: it has no {weights.landmark}. {_fix(network)}")
    return {name: np.asarray(x, np.float32) for name, x in tensors.items()}


def locate(source: str, network: str, name: str = _FILE) -> epath.Path:
    """One of a network's files, on this machine."""
    with _blaming(source, network):
        folder = epath.Path(source)
        if files.is_remote(folder):
            folder = buckets.local_copy(folder, f"{folder} at {(folder / _FILE).stat().mtime}")
        if not folder.is_dir():
            # Runs and models need the weights that they began with, so no newer ones are asked for.
            cached = huggingface_hub.try_to_load_from_cache(source, name)
            return epath.Path(cached) if isinstance(cached, str) else hub.download(source, name)
        if not (folder / name).exists():
            raise FileNotFoundError(f"it has no {name}")
        return folder / name


def copy_to(config: configs.Config, out: epath.Path) -> None:
    """Copies what ttig uses of each network that the config needs to `out/NETWORK`. That leaves out 99.8% of VGG."""
    for network, source in needed(config).items():
        content = safetensors.numpy.save({name: np.array(x, order="C") for name, x in read(source, network).items()})
        companions = {name: locate(source, network, name).read_bytes() for name in _weights(network).companions}
        (out / network).mkdir(parents=True, exist_ok=True)
        for name, its_content in ({_FILE: content} | companions).items():
            path = out / network / name
            if path.exists() and path.read_bytes() != its_content:
                raise UserError(f"{path} already exists, and holds something else. Move it, or name another --out.")
            files.write(path, its_content)


def is_at_hand(source: str) -> bool:
    """Whether the weights are on disk or in a bucket, or were downloaded before."""
    try:
        return epath.Path(source).exists() or isinstance(huggingface_hub.try_to_load_from_cache(source, _FILE), str)
    except ValueError:  # Not a repository's name.
        return False


def _weights(network: str) -> Weights:
    return configs.pretrained_networks()[network]


@contextlib.contextmanager
def _blaming(source: str, network: str) -> Iterator[None]:
    try:
        with as_os_errors():
            yield
    except UserError:
        raise
    except (OSError, ValueError, KeyError, safetensors.SafetensorError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error).strip().splitlines()[0]
        raise UserError(f"Cannot get the {network} weights from {source!r}: {reason}\n{_fix(network)}") from error


def _fix(network: str) -> str:
    return (
        f"For training, set --config.pretrained.{network} to a Hugging Face repository, a folder with its {_FILE}, "
        f"or a .pth file. To sample or score offline, set {COPIES_VARIABLE} to a folder written by `ttig stage`."
    )
