"""How much a sample changes with the object's word, with an empty mask, and with other noise."""

from typing import ClassVar

import numpy as np

from ttig.evaluation.samples import CHANGES
from ttig.evaluation.scores.base import Block, Column, Context, Found, Score
from ttig.metrics import estimates


class Responses(Score):
    reads = CHANGES
    real_split = None
    columns: ClassVar = {
        "edit_inside": Column("change inside", is_shown=False),
        "edit_outside": Column("change outside", is_shown=False),
        "leak": Column("leak ↓"),
        "background_change": Column("background change ↓"),
        "diversity": Column("diversity"),
    }

    def __init__(self, context: Context) -> None:
        self._changes: dict[str, list[float]] = {name: [] for name in CHANGES}

    def update(self, block: Block) -> None:
        for name, values in self._changes.items():
            values.extend(block.seen[name][~np.isnan(block.seen[name])].tolist())

    def compute(self) -> Found:
        means = {name: estimates.mean(values) for name, values in self._changes.items()}
        leak = estimates.ratio(np.array(self._changes["edit_outside"]), np.array(self._changes["edit_inside"]))
        return means | {"leak": leak}
