"""The usual PyTorch input pipeline: it decodes the original JPEG and rasterises polygons for every example."""

import os
import random
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO


class CocoPairs(torch.utils.data.Dataset):
    def __init__(self, root: Path, size: int, short_side: int) -> None:
        self.root, self.size, self.short_side = root, size, short_side
        self.coco = COCO(root / "annotations/instances_train2017.json")
        self.entries = list(self.coco.imgs.values())

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        entry = self.entries[index]
        photo = Image.open(self.root / "train2017" / entry["file_name"]).convert("RGB")
        shapes = [self.coco.annToRLE(annotation) for annotation in self.coco.imgToAnns[entry["id"]]]
        mask = Image.fromarray(coco_mask.decode(coco_mask.merge(shapes))) if shapes else Image.new("L", photo.size)
        side = min(photo.size) * self.size // self.short_side
        left, top = (random.randint(0, length - side) for length in photo.size)
        box, size = (left, top, left + side, top + side), (self.size, self.size)
        photo, mask = (
            photo.resize(size, Image.Resampling.BILINEAR, box),
            mask.resize(size, Image.Resampling.NEAREST, box),
        )
        if random.random() < 0.5:
            photo, mask = (image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for image in (photo, mask))
        return np.array(photo), np.array(mask)


def loader(root: Path, batch_size: int) -> torch.utils.data.DataLoader:
    pairs = CocoPairs(root, size=256, short_side=304)
    endless = torch.utils.data.RandomSampler(pairs, num_samples=10**9)
    return torch.utils.data.DataLoader(pairs, batch_size, sampler=endless, num_workers=os.cpu_count() or 1)
