"""The photo recipe's networks. With `tuned`, they take the same algebraic savings as ttig's."""

import math
from collections.abc import Sequence

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.baseline import weights
from benchmarks.baseline.networks import attend, doubled
from ttig.config import Config
from ttig.structs import Params


def _leaky(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.2)


def _dense(params: Params) -> nn.Linear:
    return weights.load(nn.Linear(*params["kernel"].shape), params)


def resized(x: Tensor, side: int) -> Tensor:
    return x if x.shape[-1] == side else F.interpolate(x, side, mode="bilinear", antialias=True)


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, residual: bool, tuned: bool) -> None:
        super().__init__()
        self.mask_encoder, self.affine = nn.Conv2d(1, 16, 4, 2, 1), nn.Conv2d(16, 2 * inputs, 1)
        self.up, self.norm = nn.Conv2d(inputs, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)
        self.style, self.grain, self.tuned = nn.Linear(256, 4 * width), nn.Parameter(torch.zeros(width)), tuned
        self.residual = nn.Conv2d(width, width, 3, padding=1, bias=False) if residual else None
        self.residual_norm = nn.BatchNorm2d(width) if residual else None

    def forward(self, h: Tensor, style: Tensor, objects: Tensor, grain: Tensor) -> Tensor:
        scale, shift = self.affine(_leaky(self.mask_encoder(objects))).chunk(2, 1)
        h = self.norm(doubled(torch.addcmul(shift, h, 1 + scale), self.up.weight, self.tuned))
        scale, inner_scale, shift, inner_shift = self.style(style)[..., None, None].chunk(4, 1)
        side = (2 * objects - 1).to(h.dtype)
        # Starting from h keeps its memory layout.
        h = torch.addcmul(torch.addcmul(shift, h, 1 + scale), torch.addcmul(inner_shift, h, inner_scale), side)
        h = _leaky(torch.addcmul(h, self.grain[:, None, None].to(h.dtype), grain.to(h.dtype)))
        return h + _leaky(self.residual_norm(self.residual(h))) if self.residual and self.residual_norm else h


class Generator(nn.Module):
    def __init__(self, config: Config, tuned: bool) -> None:
        super().__init__()
        g, self.tuned = config.generator, tuned
        self.sizes = [8 << level for level in range((g.image_size // 8).bit_length())]
        widths = {size: min(64 * g.width // size, 6 * g.width) for size in (4, *self.sizes)}
        self.style, self.stem = nn.Linear(config.text.width + g.noise_width, 256), nn.Linear(320, 16 * widths[4])
        self.blocks = nn.ModuleDict()
        for index, size in enumerate(self.sizes):
            self.blocks[f"block{size}"] = Block(widths[size // 2], widths[size], index < g.residual_blocks, tuned)
        self.attention = nn.Linear(config.text.width, widths[16], bias=False)
        self.attention_gain = nn.Parameter(torch.zeros(widths[16]))
        self.blocks[f"to_image{g.image_size}"] = nn.Conv2d(widths[g.image_size], 3, 3, padding=1)

    def forward(
        self, objects: Tensor, words: Tensor, sentence: Tensor, padding: Tensor, z: Tensor, *grains: Tensor
    ) -> Tensor:
        style = _leaky(self.style(torch.cat([sentence, z], 1)))
        outline = 2 * F.adaptive_avg_pool2d(objects, 8).flatten(1) - 1
        h = _leaky(self.stem(torch.cat([style, outline], 1))).unflatten(1, (4, 4, -1)).movedim(-1, 1)
        h, (*blocks, to_image) = h if self.tuned else h.contiguous(), self.blocks.values()
        for size, block, grain in zip(self.sizes, blocks, grains, strict=True):
            h = block(h, style, F.adaptive_avg_pool2d(objects, size), grain)
            if size == 16:
                attended = attend(h.flatten(2).mT / math.sqrt(h.shape[1]), self.attention(words), padding)
                h = h + (self.attention_gain * attended).mT.reshape(h.shape).to(h.dtype)
        return (to_image(h).float() / 2).tanh()


class Head(nn.Module):
    def __init__(self, inputs: int, side: int, width: int, condition: int) -> None:
        super().__init__()
        middle = (width, 4, 2) if side >= 10 else (2 * width, 3, 1)
        self.reduce = nn.Conv2d(inputs + 1, width, 1, bias=False)
        self.middle = nn.Conv2d(width, *middle, padding=1, bias=False)
        self.mix = nn.Conv2d(middle[0], 2 * width, 3, padding=1, bias=False)
        self.norm1, self.norm2, self.norm3 = (nn.GroupNorm(math.gcd(n, 8), n) for n in (width, middle[0], 2 * width))
        self.sentence, self.logit = nn.Linear(condition, 2 * width), nn.Linear(2 * width, 1)

    def forward(self, x: Tensor, objects: Tensor, condition: Tensor) -> Tensor:
        masked = torch.cat([x.movedim(1, -1), resized(2 * objects - 1, x.shape[-1]).movedim(1, -1).to(x.dtype)], -1)
        x = masked.movedim(-1, 1) if not x.is_contiguous() else masked.movedim(-1, 1).contiguous()
        for conv, norm in ((self.reduce, self.norm1), (self.middle, self.norm2), (self.mix, self.norm3)):
            x = _leaky(norm(conv(x)))
        direction = self.sentence(condition) / math.sqrt(x.shape[1]) + self.logit.weight / 2
        return (x.flatten(2).mT @ direction[..., None]).float()[..., 0] + self.logit.bias / 2


class TextEncoder(nn.Module):
    def __init__(self, params: Params) -> None:
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(torch.tensor(params["embedding"]["embedding"]))
        layers = (_dense(params[name]) for name in ("word", "context", "importance", "mix", "output"))
        self.word, self.context, self.importance, self.mix, self.output = layers

    def forward(self, word_ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The words, the sentence, and where the padding is."""
        padding = word_ids == 0
        alone = F.silu(self.word(self.embedding(word_ids))) * ~padding[..., None]
        padded = F.pad(alone, (0, 0, 1, 1))
        words = alone + F.silu(self.context(torch.cat([padded[:, :-2], alone, padded[:, 2:]], -1)))
        mean = self.importance(words).masked_fill(padding[..., None], -torch.inf).softmax(1).mT @ words
        outputs = self.output(F.silu(self.mix(torch.cat([mean, words], 1))))
        outputs = outputs.shape[-1] ** 0.5 * F.normalize(outputs, dim=-1)
        return outputs[:, 1:], outputs[:, 0], padding


class ImageEncoder(nn.Module):
    """torchvision's ResNet-18 up to its third stage, with BatchNorm folded in."""

    def __init__(self, params: Params, size: int) -> None:
        super().__init__()
        resnet, self.size = torchvision.models.resnet18(norm_layer=nn.Identity), size
        self.stages = nn.ModuleList([resnet.layer1, resnet.layer2, resnet.layer3])
        self.stem = nn.Sequential(resnet.conv1, resnet.relu, resnet.maxpool)
        convs = [(resnet.conv1, params["backbone"]["stem"])]
        for number, block in enumerate((block for stage in self.stages for block in stage), start=1):
            ours = params["backbone"][f"block{number}"]
            convs += [(block.conv1, ours["conv1"]), (block.conv2, ours["conv2"])]
            convs += [(block.downsample[0], ours["shortcut"])] if block.downsample else []
        for conv, ours in convs:
            conv.bias = nn.Parameter(torch.zeros(conv.out_channels))
            weights.load(conv, ours)
        preset = torchvision.models.ResNet18_Weights.IMAGENET1K_V1.transforms()
        self.mean, self.std = (nn.Buffer(torch.tensor(x).view(3, 1, 1)) for x in (preset.mean, preset.std))
        for name in ("map_statistics1", "map_statistics2", "map_statistics3", "pooled_statistics"):
            self.register_buffer(name, torch.stack([torch.tensor(params[name][x]) for x in ("mean", "deviation")]))
        self.hidden, self.overall = _dense(params["hidden"]), _dense(params["overall"])
        self.variation = _dense(params["variation"]["components"])

    def forward(self, images: Tensor, objects: Tensor, sentence: Tensor) -> tuple[Sequence[Tensor], Tensor, Tensor]:
        """The standardised maps, the vector that should match the sentence, and the variation."""
        x, maps, means = self.stem((resized(images, self.size) / 2 + 0.5 - self.mean) / self.std), [], []
        for number, stage in enumerate(self.stages, start=1):
            x = stage(x)
            mean, deviation = self.get_buffer(f"map_statistics{number}")[..., None, None].to(x.dtype)
            maps.append((x - mean) / deviation)
            means.append(_pooled(x, objects))
        pooled = torch.cat([*means, _pooled(images, objects)], -1).float()
        standard = (pooled[:, 0] - self.pooled_statistics[0]) / self.pooled_statistics[1]
        overall = self.overall(F.silu(self.hidden(torch.cat([standard[:, :-3], 3 * standard[:, -3:]], 1))))
        return maps, overall.float(), self.variation(torch.cat([pooled.flatten(1), sentence], 1)).float()


def _pooled(x: Tensor, objects: Tensor) -> Tensor:
    shares = resized(objects, x.shape[-1]).flatten(2)
    return F.normalize(torch.cat([shares, 1 - shares], 1) + 1e-3, p=1, dim=-1) @ x.flatten(2).mT
