"""The usual PyTorch input pipeline, on the JPEG and PNG bytes of a prepared data set, which it holds in memory."""

import io
import random
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from ttig.runtime import cores


class Pairs(torch.utils.data.Dataset):
    def __init__(self, stored: Sequence[tuple[bytes, bytes]], size: int, short_side: int) -> None:
        self.stored, self.size, self.short_side = stored, size, short_side

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        photo, mask = (Image.open(io.BytesIO(content)) for content in self.stored[index])
        side = min(photo.size) * self.size // self.short_side
        left, top = (random.randint(0, length - side) for length in photo.size)
        box, size = (left, top, left + side, top + side), (self.size, self.size)
        pair = (
            photo.crop(box).resize(size, Image.Resampling.BILINEAR),
            mask.crop(box).resize(size, Image.Resampling.NEAREST),
        )
        if random.random() < 0.5:
            pair = (
                pair[0].transpose(Image.Transpose.FLIP_LEFT_RIGHT),
                pair[1].transpose(Image.Transpose.FLIP_LEFT_RIGHT),
            )
        return np.array(pair[0]), np.array(pair[1])


def loader(stored: Sequence[tuple[bytes, bytes]], batch_size: int) -> torch.utils.data.DataLoader:
    pairs = Pairs(stored, size=256, short_side=304)
    endless = torch.utils.data.RandomSampler(pairs, num_samples=10**9)
    return torch.utils.data.DataLoader(pairs, batch_size, sampler=endless, num_workers=cores.usable())
