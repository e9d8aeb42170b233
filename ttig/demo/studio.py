"""What the demo's buttons do. It keeps nothing between calls, so any number of users can share it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ttig.demo import canvas, examples, pictures
from ttig.errors import UserError
from ttig.imaging import masks
from ttig.sampling.model import Model

Words = list[tuple[str, str | None]]  # Pieces of text, each with its fate if it is a word.

ALL_OBJECTS, BACKGROUND = "All objects", "The background"
REGIONS = (ALL_OBJECTS, BACKGROUND, *canvas.BRUSHES)


class Sketch(NamedTuple):
    """The controls that all tabs share."""

    strokes: canvas.Strokes
    class_ids: Sequence[int]  # Of each brush. Empty if the model takes black-and-white masks.
    seed: int
    truncation: float

    @property
    def mask(self) -> np.ndarray:
        return np.array([0, *(self.class_ids or [1] * len(canvas.BRUSHES))], np.uint8)[self.strokes]

    def result(self, picture: np.ndarray) -> str:
        return pictures.show([(f"seed {self.seed}", picture)])


@dataclasses.dataclass(frozen=True)
class Studio:
    model: Model

    @functools.cached_property
    def examples(self) -> list[examples.Example]:
        return examples.choose(self.model)

    def warm_up(self) -> None:
        """Compiles now what the first visitor would wait for."""
        strokes, caption, edited = self.examples[0]
        if caption:
            sketch = Sketch(strokes, [], 0, 1.0)
            self.generate(sketch, caption)
            self.edit(sketch, caption, edited, ALL_OBJECTS)

    def upload(self, file: str, name: str, background: str) -> tuple[canvas.Strokes, list[int]]:
        """A mask file as strokes, and the classes of the brushes that it takes."""
        ids = masks.fit(masks.read(file, background.strip() or None, len(self.model.classes), name), canvas.SIDE)
        present = np.setdiff1d(ids, [0])
        if len(present) > len(canvas.BRUSHES):
            raise UserError(
                f"{name} has {len(present)} classes, and there are {len(canvas.BRUSHES)} brushes. Use `ttig sample`."
            )
        return np.searchsorted([0, *present], ids).astype(np.uint8), present.tolist()

    def generate(self, sketch: Sketch, caption: str) -> tuple[str, Words, str, str]:
        """The image, its words, its stages, and each word's attention."""
        traced = self.model.trace(sketch.mask, _typed(caption, "a caption"), sketch.seed, truncation=sketch.truncation)
        result = sketch.result(traced.stages[-1])
        stages = pictures.show((f"{len(stage)} px", stage) for stage in traced.stages)
        return result, self._words(caption), stages, pictures.show(traced.attention_pictures())

    def edit(self, sketch: Sketch, old: str, new: str, where: str) -> tuple[str, Words]:
        """The images before and after."""
        regions = {ALL_OBJECTS: sketch.strokes > 0, BACKGROUND: sketch.strokes == 0}
        region = regions[where] if where in regions else sketch.strokes == 1 + list(canvas.BRUSHES).index(where)
        before = self.model.trace(sketch.mask, _typed(old, "a caption"), sketch.seed, truncation=sketch.truncation)
        captions = old, _typed(new, "a new caption")
        after = self.model.edit(sketch.mask, *captions, sketch.seed, region=region, truncation=sketch.truncation)
        return pictures.show([("before", before.stages[-1]), ("after", after)]), self._words(*captions)

    def compose(self, sketch: Sketch, setting: str, *captions: str) -> tuple[str, Words]:
        """`captions` has one for each brush. Those of unused brushes are ignored."""
        parts = [
            (sketch.mask * painted, _typed(caption, f"a caption for the {brush.lower()} brush"))
            for number, (brush, caption) in enumerate(zip(canvas.BRUSHES, captions, strict=True), start=1)
            if (painted := sketch.strokes == number).any()
        ]
        if not parts:
            raise UserError("Paint an object first.")
        picture = self.model.compose(parts, _typed(setting, "a setting"), sketch.seed, truncation=sketch.truncation)
        return sketch.result(picture), self._words(*(caption for _, caption in parts), setting)

    def _words(self, *captions: str) -> Words:
        pieces: Words = []
        for caption in captions:
            pieces += [*((word, str(fate)) for word, fate in self.model.read_caption(caption).words), ("\n", None)]
        return pieces[:-1]


def _typed(text: str | None, what: str) -> str:
    if not text or not text.strip():
        raise UserError(f"Type {what} first.")
    return text
