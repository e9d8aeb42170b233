"""`ttig figures`: the counterparts of the paper's Figs. 3 to 8, and attention maps, from held-out examples."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ttig.data.pipeline import Pipeline
from ttig.data.schema import Prepared
from ttig.errors import UserError
from ttig.imaging import sheets
from ttig.imaging.sheets import Cell
from ttig.sampling.model import Model
from ttig.text.edits import ObjectEdits

_CANDIDATES = 200
_EDITS = 2
_LEAST_COVER, _MOST_COVER = 0.08, 0.7  # Of objects that are large enough to see, and leave a background to see.
_SHEET_EXAMPLES, _SHEET_SEEDS = 8, 4


class Example(NamedTuple):
    photo: np.ndarray
    segmentation: np.ndarray
    caption: str
    seed: int


def held_out(data: Prepared, model: Model, count: int, seed: int) -> list[Example]:
    """Examples with something to show: objects of a fair size, and a word about them to edit."""
    config = model.config.copy_and_resolve_references()
    config.seed = seed
    candidates = min(max(_CANDIDATES, count), data.count("val"))
    pipeline = Pipeline(data, model.vocabulary, config, candidates, config.train.max_words)
    (batch,), edits = pipeline.batches("val", stop=1), ObjectEdits(model.vocabulary, data.classes)
    ranked = []
    for row, (_, caption, _) in enumerate(pipeline.captions("val", candidates)):
        photo, segmentation, word_ids, _ = (np.asarray(column[row]) for column in batch)
        is_of_odd_size = not _LEAST_COVER < np.mean(segmentation > 0) < _MOST_COVER
        has_no_edit = np.array_equal(edits.apply(word_ids, 0), word_ids)
        faults = sum([is_of_odd_size, has_no_edit])
        ranked.append((faults, row, Example(photo, segmentation, caption, row)))
    return [example for _, _, example in sorted(ranked)[:count]]


def seeds_sheet(data: Prepared, model: Model) -> np.ndarray:
    """Held-out photos, each beside its mask and what several seeds paint for its caption."""
    rows = []
    for example in held_out(data, model, _SHEET_EXAMPLES, seed=0):
        mask, caption, _ = _inputs(model, example)
        pictures = model.generate(mask, caption, range(_SHEET_SEEDS))
        rows.append([Cell(example.photo), Cell(example.segmentation, caption), *map(Cell, pictures)])
    return sheets.draw(["held-out photo", "mask", *(f"seed {seed}" for seed in range(_SHEET_SEEDS))], rows)


@dataclasses.dataclass(frozen=True)
class Figures:
    models: Mapping[str, Model]  # The first is the full one.
    examples: Sequence[Example]
    classes: Sequence[str]

    def __post_init__(self) -> None:
        if len({(model.size, model.config.generator.stages) for model in self.models.values()}) > 1:
            raise UserError("The models must have one image size and number of stages, to be drawn side by side.")

    def all(self) -> Iterator[tuple[str, np.ndarray]]:
        yield "fig3_edited_captions", self._edited_captions()
        yield "fig4_added_objects", self._added_objects()
        yield "fig5_models", self._models()
        yield "fig6_filler_words", self._filler_words()
        yield "fig7_stages", self._stages()
        generator = self._full.config.generator
        if generator.stages > 1 or generator.architecture == "styled":
            yield "attention", self._attention()
        if generator.stages > 1 and self._donors:
            yield "fig8_grafts", self._grafts()

    def _edited_captions(self) -> np.ndarray:
        """One mask and one noise in each block of rows."""
        vocabulary, rows = self._full.vocabulary, []
        edits = ObjectEdits(vocabulary, self.classes)
        for example in self.examples[:2]:
            word_ids = self._full.read_caption(example.caption).word_ids
            words, captions = self._full.tagger.tag(example.caption).tokens, [example.caption]
            for turn in range(_EDITS):  # In the whole caption, as a model without the filter needs it.
                spelt = (vocabulary.spell(ids).split() for ids in (word_ids, edits.apply(word_ids, turn)))
                swaps = {old: new for old, new in zip(*spelt, strict=True) if old != new}
                if swaps:
                    captions.append(" ".join(swaps.get(word, word) for word in words))
            rows += [self._across_models(example._replace(caption=caption)) for caption in dict.fromkeys(captions)]
        return sheets.draw(["mask", *self.models], rows)

    def _added_objects(self) -> np.ndarray:
        rows = []
        for example in self.examples:
            parts, count = ndimage.label(example.segmentation)
            largest = parts == 1 + np.bincount(parts.ravel(), minlength=2)[1:].argmax()
            mirrored = np.where(example.segmentation, example.segmentation, example.segmentation[:, ::-1])
            row = []
            for mask in (
                0 * example.segmentation,
                example.segmentation * largest,
                example.segmentation if count > 1 else mirrored,
            ):
                row += [Cell(mask), Cell(_paint(self._full, example._replace(segmentation=mask)))]
            rows.append([row[0]._replace(label=example.caption), *row[1:]])
        return sheets.draw(["empty mask", "", "one object", "", "more objects", ""], rows)

    def _models(self) -> np.ndarray:
        rows = [[*self._across_models(example), Cell(example.photo)] for example in self.examples]
        return sheets.draw(["mask", *self.models, "photo"], rows)

    def _filler_words(self) -> np.ndarray:
        """Each caption whole, and then with only the words that the filter keeps."""
        rows = []
        for example in self.examples[:3]:
            kept = " ".join(itertools.compress(*self._full.tagger.tag(example.caption)))
            rows += [self._across_models(example), self._across_models(example._replace(caption=kept))]
        return sheets.draw(["mask", *self.models], rows)

    def _stages(self) -> np.ndarray:
        rows = []
        for example, (name, model) in itertools.product(self.examples[:2], self.models.items()):
            stages = model.trace(*_inputs(model, example)).stages
            rows.append([Cell(example.segmentation, f"{name}: {example.caption}"), *map(Cell, stages)])
        return sheets.draw(["mask", *(f"{len(stage)} px" for stage in stages)], rows)

    def _grafts(self) -> np.ndarray:
        """Another model's first-stage features, fed to the full model's later stages."""
        rows = []
        for example, (name, donor) in itertools.product(self.examples[:2], self._donors.items()):
            theirs = donor.trace(*_inputs(donor, example))
            grafted = self._full.trace(*_inputs(self._full, example), graft=theirs.first_features)
            pictures = theirs.stages[0], theirs.stages[-1], grafted.stages[-1], _paint(self._full, example)
            rows.append([Cell(example.segmentation, f"{name}: {example.caption}"), *map(Cell, pictures)])
        return sheets.draw(["mask", "its first stage", "its last stage", "grafted", "full model alone"], rows)

    def _attention(self) -> np.ndarray:
        """Where the generator attends to each word: the brighter, the larger that word's share."""
        rows = []
        for example in self.examples:
            traced = self._full.trace(*_inputs(self._full, example))
            lit = [Cell(picture, word) for word, picture in traced.attention_pictures()]
            rows.append([Cell(traced.stages[-1], example.caption), *lit])
        return sheets.draw(["result", "attention by word", *[""] * (max(map(len, rows)) - 2)], rows)

    def _across_models(self, example: Example) -> list[Cell]:
        return [Cell(example.segmentation, example.caption), *(Cell(_paint(m, example)) for m in self.models.values())]

    @property
    def _full(self) -> Model:
        return next(iter(self.models.values()))

    @property
    def _donors(self) -> dict[str, Model]:
        """The other models whose features fit the full one."""
        others = list(self.models.items())[1:]
        return {name: model for name, model in others if _shape_of(model) == _shape_of(self._full)}


def _shape_of(model: Model) -> tuple[str, int]:
    return model.config.generator.architecture, model.config.generator.width


def _inputs(model: Model, example: Example) -> tuple[np.ndarray, str, int]:
    return example.segmentation if model.classes else example.segmentation > 0, example.caption, example.seed


def _paint(model: Model, example: Example) -> np.ndarray:
    return model.trace(*_inputs(model, example)).stages[-1]
