"""How often a colour word is the commonest colour inside the mask.

A sample is painted again with another colour in its caption. A real photo counts if its caption names just one colour,
which shows how well the rules for colours agree with the people who wrote the captions.
"""

from typing import ClassVar

from ttig.evaluation.samples import RECOLOURED, VARIED_SAMPLES
from ttig.evaluation.scores.base import Block, Column, Context, Found, Score
from ttig.metrics import colours, estimates

_LEAST_REAL_SHARE = 0.5  # Below this, the captions' colours are mostly of other things than the objects.


class Colour(Score):
    reads = ("objects", "pixels", RECOLOURED)
    columns: ClassVar = {"colour": Column("colour % ↑", 100, 1, least_real=_LEAST_REAL_SHARE)}

    def __init__(self, context: Context) -> None:
        self._words = context.colour_words
        self._hits: list[bool] = []

    def update(self, block: Block) -> None:
        are_samples = RECOLOURED in block.seen
        pictures = block.seen[RECOLOURED if are_samples else "pixels"]
        wanted = self._words.replacements if are_samples else self._words.named
        for number, picture, objects in zip(block.numbers, pictures, block.seen["objects"], strict=True):
            if number < VARIED_SAMPLES and wanted[number] and objects.any():
                self._hits.append(colours.commonest(picture, objects) == wanted[number])

    def compute(self) -> Found:
        return {"colour": estimates.rate(self._hits)}
