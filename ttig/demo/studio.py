"""What the demo's buttons do. It keeps nothing between calls, so any number of users can share it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ttig.demo import canvas, examples, pictures, uploads
from ttig.errors import UserError
from ttig.sampling.model import Model

ALL_OBJECTS, BACKGROUND = "All objects", "The background"
REGIONS = (ALL_OBJECTS, BACKGROUND, *canvas.BRUSHES)
SEEDS = 4  # Painted at each click.


class Sketch(NamedTuple):
    """The controls that all tabs share."""

    strokes: canvas.Strokes
    class_ids: Sequence[int]  # Of each brush. Empty if the model takes black-and-white masks.
    seed: int
    truncation: float

    @property
    def mask(self) -> np.ndarray:
        return np.array([0, *(self.class_ids or [1] * len(canvas.BRUSHES))], np.uint8)[self.strokes]

    def region(self, name: str) -> np.ndarray:
        whole = {ALL_OBJECTS: self.strokes > 0, BACKGROUND: self.strokes == 0}
        return whole[name] if name in whole else self.strokes == 1 + list(canvas.BRUSHES).index(name)


class Chain(NamedTuple):
    """The edits so far of one caption's image."""

    caption: str = ""
    edits: tuple[tuple[str, str], ...] = ()  # A region's name and its caption, from the first on.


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
            self.edit(sketch, caption, edited, ALL_OBJECTS, Chain())

    def generate(self, sketch: Sketch, caption: str) -> tuple[str, str, str, str, str, str, Chain]:
        """The image, its words, more seeds, its stages, each word's attention, and what Edit is to start from."""
        traced = self.model.trace(sketch.mask, _typed(caption, "a caption"), sketch.seed, truncation=sketch.truncation)
        seeds = [(sketch.seed + offset) % 2**32 for offset in range(SEEDS)]
        painted = self.model.generate(sketch.mask, caption, seeds, truncation=sketch.truncation)
        result, *others = zip((f"seed {seed}" for seed in seeds), painted, strict=True)
        stages = pictures.show(((f"{len(stage)} px", stage) for stage in traced.stages), savable=False)
        attention = pictures.show(traced.attention_pictures(), savable=False)
        return pictures.show([result]), self._words(caption), pictures.show(others), stages, attention, caption, Chain()

    def edit(self, sketch: Sketch, old: str, new: str, where: str, chain: Chain) -> tuple[str, str, Chain]:
        """The images before and after, the words, and the chain with this edit in it."""
        earlier = chain.edits if chain.caption == _typed(old, "a caption") else ()
        earlier = tuple(edit for edit in earlier if sketch.region(edit[0]).any())
        edits = (*(edit for edit in earlier if edit[0] != where), (where, _typed(new, "a new caption")))
        shown = [("before", self._edited(sketch, old, earlier)), ("after", self._edited(sketch, old, edits))]
        return pictures.show(shown), self._words(old, *(caption for _, caption in edits)), Chain(old, edits)

    def compose(self, sketch: Sketch, setting: str, *captions: str) -> tuple[str, str]:
        """`captions` has one for each brush. Those of unused brushes are ignored."""
        parts = [
            (sketch.mask * painted, _typed(caption, f"a caption for the {brush.lower()} brush"))
            for brush, caption in zip(canvas.BRUSHES, captions, strict=True)
            if (painted := sketch.region(brush)).any()
        ]
        if not parts:
            raise UserError("Paint an object first.")
        picture = self.model.compose(parts, _typed(setting, "a setting"), sketch.seed, truncation=sketch.truncation)
        return pictures.show([(f"seed {sketch.seed}", picture)]), self._words(*(text for _, text in parts), setting)

    def repaint(
        self, sketch: Sketch, file: str | None, mask_file: str | None, caption: str, where: Any, keep: float
    ) -> tuple[str, str]:
        photo = uploads.photo(file)
        mask = uploads.mask(mask_file, self.model) if mask_file else None
        options = {"mask": mask, "where": where, "keep": keep, "truncation": sketch.truncation}
        after = Image.fromarray(self.model.repaint(photo, _typed(caption, "a caption"), sketch.seed, **options))
        after.info = photo.info
        shown = pictures.show_photo("before", photo) + pictures.show_photo("repainted", after, savable=True)
        return shown, self._words(caption)

    def _edited(self, sketch: Sketch, old: str, edits: Sequence[tuple[str, str]]) -> np.ndarray:
        if not edits:
            return self.model.generate(sketch.mask, old, sketch.seed, truncation=sketch.truncation)
        *after, (region, new) = ((sketch.region(where), caption) for where, caption in edits)
        return self.model.edit(
            sketch.mask, old, new, sketch.seed, region=region, after=after, truncation=sketch.truncation
        )

    def _words(self, *captions: str) -> str:
        return pictures.show_words(map(self.model.read_caption, captions))


def _typed(text: str | None, what: str) -> str:
    if not text or not text.strip():
        raise UserError(f"Type {what} first.")
    return text
