"""The trained networks. With `tuned`, they take the same algebraic savings as ttig's."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ttig.config import Config


def _conv(inputs: int, outputs: int, bias: bool = False) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=bias)


def _glu(x: Tensor) -> Tensor:
    return F.glu(x, dim=1)


def attend(queries: Tensor, words: Tensor, padding: Tensor) -> Tensor:
    return (queries @ words.mT).masked_fill(padding[:, None], -torch.inf).softmax(-1) @ words


def doubled(x: Tensor, kernel: Tensor, tuned: bool) -> Tensor:
    """Nearest ×2, then a 3×3 convolution."""
    if not tuned:
        return F.conv2d(F.interpolate(x, scale_factor=2), kernel, padding=1)
    padded = F.pad(kernel, (1, 1, 1, 1))
    merged = padded[..., 1:, 1:] + padded[..., 1:, :-1] + padded[..., :-1, 1:] + padded[..., :-1, :-1]
    return F.conv_transpose2d(x, merged.flip(2, 3).transpose(0, 1), stride=2, padding=1)


class Up(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, tuned: bool) -> None:
        super().__init__(inputs, 2 * outputs, 3, padding=1, bias=False)
        self.norm, self.tuned = nn.BatchNorm2d(2 * outputs), tuned

    def forward(self, x: Tensor) -> Tensor:
        return _glu(self.norm(doubled(x, self.weight, self.tuned)))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.norm1 = _conv(width, 2 * width), nn.BatchNorm2d(2 * width)
        self.conv2, self.norm2 = _conv(width, width), nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.norm2(self.conv2(_glu(self.norm1(self.conv1(x)))))


class Stage(nn.Module):
    def __init__(self, config: Config, size: int, first: bool, tuned: bool) -> None:
        super().__init__()
        base, self.size, self.first = config.generator.width, size, first
        width = base * (2 if first else 3)
        if not first:
            self.spatial_attention = nn.Linear(config.text.width, base, bias=False)
            self.channel_attention = nn.Linear(config.text.width, size**2 // 4, bias=False)
        self.mask_encoder, self.affine = nn.Conv2d(1, base, 4, 2, 1), _conv(base, 2 * width, bias=True)
        blocks = 1 if first else config.generator.residual_blocks
        self.blocks = nn.Sequential(OrderedDict((f"residual{i}", Residual(width)) for i in range(blocks)))
        self.up, self.to_image = Up(width, base, tuned), _conv(base, 3)

    def forward(self, h: Tensor, words: Tensor, padding: Tensor, objects: Tensor) -> Tensor:
        if not self.first:
            spatial = attend(h.flatten(2).mT, self.spatial_attention(words), padding).mT
            channel = attend(spatial, self.channel_attention(words), padding)
            h = torch.cat([h, *(torch.empty_like(h).copy_(x.reshape(h.shape)) for x in (spatial, channel))], 1)
        encoded = F.leaky_relu(self.mask_encoder(F.adaptive_avg_pool2d(objects, self.size)), 0.2)
        scale, shift = self.affine(encoded).chunk(2, 1)
        return self.up(self.blocks(h * (1 + scale) + shift))


class Generator(nn.Module):
    def __init__(self, config: Config, sizes: Sequence[int], tuned: bool) -> None:
        super().__init__()
        g = config.generator
        width = g.width * sizes[0] // 4
        self.moments = nn.Linear(config.text.width, 4 * g.condition_width)
        self.dense = nn.Linear(g.condition_width + g.noise_width, 32 * width, bias=False)
        self.norm = nn.BatchNorm1d(32 * width)
        ups = [(f"up{8 << i}", Up(width >> i, width >> i + 1, tuned)) for i in range((sizes[0] // 16).bit_length())]
        self.stem = nn.Sequential(OrderedDict(ups))
        self.stages = nn.ModuleDict({f"stage{i + 1}": Stage(config, s, i == 0, tuned) for i, s in enumerate(sizes)})

    def forward(
        self, objects: Tensor, words: Tensor, sentence: Tensor, padding: Tensor, z: Tensor, epsilon: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        """The images and the KL term. Outside training, only the last image is made."""
        mean, log_variance = _glu(self.moments(sentence)).float().chunk(2, 1)
        code = torch.cat([mean + (log_variance / 2).exp() * epsilon, z], 1)
        h = self.stem(_glu(self.norm(self.dense(code))).unflatten(1, (4, 4, -1)).movedim(-1, 1))
        h, images = h if self.stages.stage1.up.tuned else h.contiguous(), []
        for number, stage in enumerate(self.stages.values(), start=1):
            h = stage(h, words, padding, objects)
            if self.training or number == len(self.stages):
                images.append(stage.to_image(h).float().tanh())
        return images, (mean**2 + log_variance.exp() - 1 - log_variance).mean() / 2


class Block(nn.Module):
    def __init__(self, conv: nn.Conv2d, normalised: bool = True) -> None:
        super().__init__()
        self.conv = conv
        self.norm = nn.BatchNorm2d(conv.out_channels, track_running_stats=False) if normalised else None

    def forward(self, x: Tensor, batches: int = 1) -> Tensor:
        x = self.conv(x)
        if self.norm:
            x = torch.cat([self.norm(part) for part in x.chunk(batches)]) if batches > 1 else self.norm(x)
        return F.leaky_relu(x, 0.2, inplace=True)


class Discriminator(nn.Module):
    def __init__(self, config: Config, size: int, tuned: bool) -> None:
        super().__init__()
        base, self.size, self.tuned = config.discriminator.width, size, tuned
        self.trunk, width = nn.ModuleDict(), 3
        for level in range((size // 8).bit_length()):
            self.trunk[f"down_{level}"] = Block(nn.Conv2d(width, base << level, 4, 2, 1, bias=False), level > 0)
            width = base << level
            if size >> level + 1 == min(max(size // 4, 4), 16):
                self.middle, self.region_projection = (
                    f"down_{level}",
                    nn.Conv2d(width, config.text.width, 1, bias=False),
                )
        for index in range((width // (16 * base)).bit_length()):
            self.trunk[f"narrow_{index}"] = Block(_conv(width, width // 2))
            width //= 2
        self.joint = Block(_conv(width + config.text.width, width))
        self.unconditional_logit, self.conditional_logit = nn.Conv2d(width, 1, 4), nn.Conv2d(width, 1, 4)

    def forward(self, x: Tensor, batches: int = 1) -> tuple[Tensor, Tensor]:
        for name, block in self.trunk.items():
            x = block(x, batches)
            if name == self.middle:
                middle = x
        return middle[: len(x) // batches], x

    def encode(self, batches: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        """The first batch's regions, and every batch's top features."""
        if self.tuned:
            middle, top = self(torch.cat(list(batches)), len(batches))
            tops = top.chunk(len(batches))
        else:
            (middle, *_), tops = zip(*map(self, batches), strict=True)
        return self.region_projection(middle).flatten(2).mT.float(), tops

    def unconditional(self, top: Tensor) -> Tensor:
        return self.unconditional_logit(top).flatten().float()

    def conditional(self, top: Tensor, sentence: Tensor) -> Tensor:
        tiled = sentence[..., None, None].expand(-1, -1, 4, 4).to(top.dtype)
        return self.conditional_logit(self.joint(torch.cat([top, tiled], 1))).flatten().float()
