"""How well the objects that the segmenter finds cover their mask, and another sample's."""

from typing import ClassVar

import numpy as np

from ttig.evaluation.scores.base import Block, Column, Context, Score, Scores
from ttig.metrics import masked


class MaskIou(Score):
    reads = ("found_objects", "true_objects")
    columns: ClassVar = {"mask_iou": Column("mask IoU ↑"), "shuffled_mask_iou": Column("shuffled IoU")}

    def __init__(self, context: Context) -> None:
        self._ious: dict[str, list[float]] = {name: [] for name in self.columns}

    def update(self, block: Block) -> None:
        found, objects = block.seen["found_objects"], block.seen["true_objects"]
        self._ious["mask_iou"].extend(masked.iou(found, objects))
        self._ious["shuffled_mask_iou"].extend(masked.iou(found, np.roll(objects, 1, axis=0)))

    def compute(self) -> Scores:
        return {name: float(np.mean(values)) if values else None for name, values in self._ious.items()}
