"""KID's features and a segmenter from ResNet-50, which no recipe trains against."""

from collections.abc import Iterable
from typing import NamedTuple

import huggingface_hub
import numpy as np
import safetensors.torch
import torch
import torchvision
from torch.nn import functional
from torchvision.models.feature_extraction import create_feature_extractor

from ttig.metrics import regions
from ttig.structs import Batch

_RIDGE = 1e-3  # Of the features' mean square.


class Opinion(NamedTuple):
    features: np.ndarray
    mask_iou: float


class ResNet:
    def __init__(self, training_photos: Iterable[Batch]) -> None:
        """Fits the segmenter: a ridge regression from each position of the third stage to the mask there."""
        network = torchvision.models.resnet50().eval().requires_grad_(False)
        file = huggingface_hub.hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
        network.load_state_dict(safetensors.torch.load_file(file))
        self._network = create_feature_extractor(network, ["layer3", "flatten"])
        self._prepare = torchvision.models.ResNet50_Weights.IMAGENET1K_V1.transforms(resize_size=224)
        gram, moment = torch.zeros(1025, 1025, dtype=torch.float64), torch.zeros(1025, dtype=torch.float64)
        for batch in training_photos:
            grid, _ = self._look(np.asarray(batch.image))
            shares = functional.adaptive_avg_pool2d(torch.tensor(np.float32(batch.segmentation > 0)), grid.shape[1])
            x = grid.flatten(0, 2)
            gram, moment = gram + x.T @ x, moment + x.T @ shares.ravel()
        self._probe = torch.linalg.solve(gram + _RIDGE * gram.diagonal().mean() * torch.eye(1025), moment).float()

    def judge(self, pictures: np.ndarray, segmentation: np.ndarray) -> Opinion:
        features, found = [], []
        for start in range(0, len(pictures), 8):
            grid, pooled = self._look(pictures[start : start + 8])
            shares = functional.interpolate((grid @ self._probe)[:, None], pictures.shape[1], mode="bilinear")
            features.append(pooled.numpy())
            found.append(shares[:, 0].numpy() > 0.5)
        return Opinion(np.concatenate(features), float(np.mean(regions.iou(np.concatenate(found), segmentation > 0))))

    def _look(self, pictures: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """The third stage's map, with a constant channel, and the pooled features."""
        seen = self._network(self._prepare(torch.tensor(pictures).movedim(-1, 1)))
        return functional.pad(seen["layer3"].movedim(1, -1), (0, 1), value=1), seen["flatten"]
