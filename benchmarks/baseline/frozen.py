"""The frozen networks: PyTorch's LSTM, and torchvision's Inception and VGG."""

import numpy as np
import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.baseline import weights
from ttig.structs import Params


class TextEncoder(nn.Module):
    def __init__(self, params: Params) -> None:
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(torch.tensor(params["embedding"]["embedding"]))
        state = {}
        for cell, suffix in ((params["forward"], "l0"), (params["backward"], "l0_reverse")):
            for side in "ih":
                state[f"weight_{side}h_{suffix}"] = np.vstack([cell[side + gate]["kernel"].T for gate in "ifgo"])
            state[f"bias_hh_{suffix}"] = np.concatenate([cell["h" + gate]["bias"] for gate in "ifgo"])
            state[f"bias_ih_{suffix}"] = 0 * state[f"bias_hh_{suffix}"]
        inputs, width = params["forward"]["ii"]["kernel"].shape
        self.lstm = nn.LSTM(inputs, width, batch_first=True, bidirectional=True)
        self.lstm.load_state_dict({name: torch.tensor(value) for name, value in state.items()})

    def forward(self, word_ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The words, the sentence, and where the padding is."""
        lengths = (word_ids > 0).sum(1).cpu()
        packed = nn.utils.rnn.pack_padded_sequence(self.embedding(word_ids), lengths, True, enforce_sorted=False)
        words, (finals, _) = self.lstm(packed)
        words, _ = nn.utils.rnn.pad_packed_sequence(words, True, total_length=word_ids.shape[1])
        return words, torch.cat(list(finals), 1), word_ids == 0


class ImageEncoder(nn.Module):
    def __init__(self, params: Params, size: int) -> None:
        super().__init__()
        self.size, width = size, len(params["overall"]["bias"])
        inception = torchvision.models.inception_v3(init_weights=False, aux_logits=False)
        for name, unit in inception.named_modules():
            if hasattr(unit, "bn"):  # ttig's weights have it folded in.
                unit.bn, unit.conv.bias = nn.Identity(), nn.Parameter(torch.zeros(unit.conv.out_channels))
                layer = params["backbone"]
                for part in name.split("."):
                    layer = layer[part]
                weights.load(unit.conv, layer)
        layers = list(inception.children())
        split = layers.index(inception.Mixed_6e) + 1
        self.lower, self.upper = nn.Sequential(*layers[:split]), nn.Sequential(*layers[split:-2], nn.Flatten())
        self.regions = weights.load(nn.Linear(768, width, bias=False), params["regions"])
        self.overall = weights.load(nn.Linear(2048, width), params["overall"])

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        grid = self.lower(F.interpolate(images, self.size, mode="bilinear"))
        return self.regions(grid.flatten(2).mT).float(), self.overall(self.upper(grid)).float()


class Vgg(nn.Module):
    def __init__(self, params: Params) -> None:
        super().__init__()
        self.layers = torchvision.models.vgg.make_layers([64, 64, "M", 128, 128])
        for index, name in zip((0, 2, 5, 7), sorted(params), strict=True):
            weights.load(self.layers[index], params[name])
        preset = torchvision.models.VGG16_Weights.IMAGENET1K_V1.transforms()
        self.mean, self.std = (nn.Buffer(torch.tensor(x).view(3, 1, 1)) for x in (preset.mean, preset.std))

    def forward(self, images: Tensor) -> Tensor:
        return self.layers((images / 2 + 0.5 - self.mean) / self.std)
