"""Loads ttig's weights into the baseline's modules."""

import numpy as np
import torch
from flax import traverse_util
from torch import Tensor, nn

from ttig.structs import Params

_RENAMED = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "variance": "running_var"}
_CONTAINERS = ("stages", "blocks", "trunk", "stem", "conditioning", "acm", "projection")  # Only one side has each.


def key(name: str) -> str:
    """What both sides' names for one array have in common."""
    return ".".join(_RENAMED.get(part, part) for part in name.split(".") if part not in _CONTAINERS)


def tensors(params: Params) -> dict[str, Tensor]:
    flat = traverse_util.flatten_dict(params, sep=".")
    axes = {4: (3, 2, 0, 1), 2: (1, 0), 1: (0,)}
    return {key(name): torch.tensor(np.asarray(x)).permute(axes[x.ndim]) for name, x in flat.items()}


def load[Module: nn.Module](module: Module, params: Params, batch_stats: Params | None = None) -> Module:
    ours = tensors(params) | tensors(batch_stats or {})
    for name, tensor in module.state_dict().items():
        if not name.endswith("num_batches_tracked"):
            tensor.copy_(ours.pop(key(name)))
    if ours:
        raise ValueError(f"The baseline has no place for {', '.join(ours)}.")
    return module
