"""Scores the checkpoints of one run under one protocol. Every host makes the same calls."""

import copy
import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from etils import epath
from jaxtyping import Array, UInt8

from ttig.config import SCORE_GROUPS
from ttig.errors import UserError
from ttig.evaluation import segmentation
from ttig.evaluation.blocks import in_blocks
from ttig.evaluation.classifier import Classifier, default_batch_size
from ttig.evaluation.judge import Judge
from ttig.evaluation.observers import Observers
from ttig.evaluation.samples import CHANGES, Numbered, Samples
from ttig.evaluation.scores import SCORES
from ttig.evaluation.scores.base import Block, Captions, Score, Scores
from ttig.imaging import images
from ttig.metrics.distributions import Moments, Reference
from ttig.runtime import hosts, sharding
from ttig.storage import cache
from ttig.storage.runs import Recipe
from ttig.structs import Params

if TYPE_CHECKING:
    from ttig.data.schema import Prepared

_MOST_UNREAD_CAPTIONS = 0.1  # The share of which the judge may know no word.


@dataclasses.dataclass(frozen=True)
class Options:
    samples: int | None = None  # By default, the config's.
    seed: int = 0
    batch_size: int | None = None  # Global. No score depends on it.
    filter_captions: bool = False  # Applies the POS filter to a model that was trained without it.
    cache: epath.Path | None = None


class Scorer:
    """It is also each score's `Context`."""

    def __init__(
        self,
        recipe: Recipe,
        data: "Prepared",
        judge: Judge,
        classifier: Classifier | None,
        options: Options,
        pipeline: type,
    ) -> None:
        """`pipeline` is the class that reads `data`. It is passed in so that scoring needs no TensorFlow."""
        self._data, self._judge, self.classifier, self._cache = data, judge, classifier, options.cache
        self._mesh, config = sharding.make_mesh(), copy.deepcopy(recipe.config)
        config.seed = options.seed
        self.pos_filter = config.text.pos_filter = config.text.pos_filter or options.filter_captions
        self.samples = options.samples or min(config.evaluate.samples, data.count("val", "captions"))
        batch_size = options.batch_size or default_batch_size() * self._mesh.size
        if self.samples < SCORE_GROUPS:
            raise UserError(f"Scores need at least {SCORE_GROUPS} samples, not {self.samples}. Set --samples.")
        sharding.check_batch_size("--batch-size", batch_size, self._mesh.size)
        if recipe.classes and recipe.classes != list(data.classes):
            raise UserError(f"The model takes class labels, and {data.folder} has other classes than it knows.")

        rows = sharding.local_rows(self._mesh, batch_size)
        self._pipeline = pipeline(data, recipe.encoders.vocabulary, config, batch_size, config.train.max_words, rows)
        self._samples = Samples(recipe, data.classes, self._mesh, options.seed)
        self._observers = Observers(self._mesh, classifier, judge, self._segmenter)
        self._photos = {
            "data": data.fingerprint,
            "size": config.generator.image_size,
            "zoom": config.data.zoom,
            "segmenter_steps": config.evaluate.segmenter_steps,
        }
        network = classifier.describe() if classifier else {"network": None}
        self.protocol: dict[str, Any] = {"samples": self.samples, "seed": options.seed, "judge": judge.name}
        self.protocol |= network | self._photos

    def score(self, generator: Params, save_to: epath.Path | None = None) -> Scores:
        generator = sharding.put(generator, sharding.replicated(self._mesh))
        scores = [score(self) for score in SCORES.values()]
        observed = _read_by(scores) - set(CHANGES)

        def look_at(examples: Numbered) -> dict[str, Any]:
            pixels = self._samples.paint(generator, examples)
            if save_to:
                self._save(pixels, examples, save_to)
            return self._observe(observed, pixels, examples) | self._samples.changes(generator, examples, pixels)

        return _summed_up(scores, in_blocks(map(look_at, self._examples("generated", "val")), self.samples))

    @functools.cached_property
    def real_scores(self) -> Scores:
        """Of the held-out photos. Their FID and KID are from as many training photos."""
        stored = {name: None if np.isnan(value) else float(value) for name, value in self._real["scores"].items()}
        added = [SCORES[name](self) for name in SCORES.added if SCORES[name].real_split]  # Their code may change.
        for split in ("val", "train"):
            if scores := [score for score in added if score.real_split == split]:
                stored |= _summed_up(scores, self._real_blocks(split, _read_by(scores)))
        return stored

    @functools.cached_property
    def reference(self) -> Reference:
        stored = self._real
        moments = Moments(int(stored["samples"]), stored["first"], stored["second"])
        return Reference(moments, [block for _, block in sorted(stored.get("blocks", {}).items())])

    @property
    def texts(self) -> list[str]:
        return [text for _, text in self._image_ids_and_texts]

    @functools.cached_property
    def captions(self) -> Captions:
        wordings, wording = np.unique(list(map(self._judge.word_ids, self.texts)), axis=0, return_inverse=True)
        if np.mean(wordings[wording, 0] == 0) > _MOST_UNREAD_CAPTIONS:
            raise UserError(f"The judge knows no word of many captions in {self._data.folder}. Name another --judge.")
        image_ids = np.array([image_id for image_id, _ in self._image_ids_and_texts])
        return Captions(self._judge.sentences(wordings)[wording], image_ids, wording)

    @functools.cached_property
    def _image_ids_and_texts(self) -> list[tuple[int, str]]:
        return list(self._pipeline.captions("val", self.samples))

    @functools.cached_property
    def _real(self) -> Params:
        return cache.fetch(self._cache, "reference", self.protocol, self._measure_real_photos)

    def _measure_real_photos(self) -> Params:
        """The reference, and ttig's own scores."""
        own = [SCORES[name] for name in SCORES.built_in]
        distinct = min(self.samples, self._data.count("val"))  # Later samples repeat these, with other captions.
        reference = Reference.empty(self.classifier.head.shape[1] if self.classifier else 0)
        of_val = [score(self) for score in own if score.real_split == "val"]
        for block in self._real_blocks("val", _read_by(of_val)):
            reference = reference.adding(block.seen["inception"][block.numbers < distinct])
            for score in of_val:
                score.update(block)
        self.reference = reference
        of_train = [score(self) for score in own if score.real_split == "train"]
        training_photos = self._real_blocks("train", _read_by(of_train)) if self.classifier else []
        scores = _summed_up(of_val, []) | _summed_up(of_train, training_photos)
        return {
            "scores": {name: np.nan if value is None else value for name, value in scores.items()},
            "blocks": {str(number): block for number, block in enumerate(reference.blocks)},
            **reference.moments._asdict(),
        }

    def _real_blocks(self, split: str, names: set[str]) -> Iterator[Block]:
        def look_at(examples: Numbered) -> dict[str, Any]:
            return self._observe(names, sharding.put_batch(self._mesh, examples.batch.image), examples)

        label = "held-out photos" if split == "val" else "training photos"
        return in_blocks(map(look_at, self._examples(label, split)), self._count(split))

    def _observe(self, names: set[str], pixels: Array, examples: Numbered) -> dict[str, Any]:
        return self._observers.observe(names, pixels, sharding.put_batch(self._mesh, examples.batch.segmentation))

    def _count(self, split: str) -> int:
        return self.samples if split == "val" else min(self.samples, self._data.count(split))

    def _examples(self, label: str, split: str) -> Iterator[Numbered]:
        """Centre crops. The last batch runs on past the count, and its surplus is dropped later."""
        batch_size = self._pipeline.batch_size
        steps = math.ceil(self._count(split) / batch_size)
        batches = _announced(self._pipeline.batches(split, stop=steps, augment=False), label, steps)
        for step, batch in enumerate(batches):
            span = range(step * batch_size, (step + 1) * batch_size)
            yield Numbered(batch, (span.start + self._pipeline.rows).astype(np.int32), span)

    def _save(self, pixels: UInt8[Array, "B H W 3"], examples: Numbered, folder: epath.Path) -> None:
        """Each host writes its own rows."""
        shards = sorted(pixels.addressable_shards, key=lambda shard: shard.index[0].start or 0)
        for number, picture in zip(examples.numbers, np.concatenate([shard.data for shard in shards]), strict=True):
            if number < self.samples:
                images.write(folder / f"{number:06d}.png", picture)

    def _segmenter(self) -> Params:
        def train() -> Params:
            config = copy.deepcopy(self._pipeline.config)
            config.seed, config.data.flip = 0, True
            steps = config.evaluate.segmenter_steps
            pipeline = dataclasses.replace(self._pipeline, config=config, batch_size=segmentation.BATCH_SIZE, rows=None)
            return segmentation.train(_announced(pipeline.batches("train", stop=steps), "segmenter", steps), steps)

        return cache.fetch(self._cache, "segmenter", self._photos, train)


def _read_by(scores: Sequence[Score]) -> set[str]:
    return {name for score in scores for name in score.reads}


def _summed_up(scores: Sequence[Score], blocks: Iterable[Block]) -> Scores:
    for block in blocks:
        for score in scores:
            score.update(block)
    found: Scores = {}
    for score in scores:
        for name, value in score.compute().items():
            if name in found:
                raise UserError(f"Two scores both give {name!r}. Give yours another name.")
            found[name] = float(value) if value is not None and np.isfinite(value) else None
    return found


def _announced[Item](batches: Iterable[Item], label: str, total: int) -> Iterable[Item]:
    hosts.say(f"evaluate: {label}, {total:,} batches.")
    return hosts.with_progress(batches, total)
