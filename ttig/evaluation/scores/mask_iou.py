"""How well the objects that the probe finds cover their mask, and another sample's."""

from typing import ClassVar

import numpy as np

from ttig.evaluation.scores.base import Block, Column, Context, Found, Score
from ttig.metrics import estimates, masked

_LEAST_REAL_IOU = 0.5  # Below this, the probe is wrong about more pixels than it is right about.


class MaskIou(Score):
    reads = ("found_objects", "true_objects")
    columns: ClassVar = {
        "mask_iou": Column("mask IoU ↑", least_real=_LEAST_REAL_IOU, chance="shuffled_mask_iou"),
        "shuffled_mask_iou": Column("shuffled IoU"),
    }

    def __init__(self, context: Context) -> None:
        self._ious: dict[str, list[float]] = {name: [] for name in self.columns}

    def update(self, block: Block) -> None:
        found, objects = block.seen["found_objects"], block.seen["true_objects"]
        self._ious["mask_iou"].extend(masked.iou(found, objects))
        self._ious["shuffled_mask_iou"].extend(masked.iou(found, np.roll(objects, 1, axis=0)))

    def compute(self) -> Found:
        return {name: estimates.mean(values) for name, values in self._ious.items()}
