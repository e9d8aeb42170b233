"""Scores the checkpoints of one run under one protocol. Every host makes the same calls."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from etils import epath
from jaxtyping import Array, UInt8

from ttig.config import SCORE_GROUPS, trained_with
from ttig.errors import UserError
from ttig.evaluation import examples, heads, observers, tallies
from ttig.evaluation.blocks import in_blocks
from ttig.evaluation.classifier import Classifier, default_batch_size
from ttig.evaluation.examples import Numbered
from ttig.evaluation.fitted_judge import FittedJudge
from ttig.evaluation.judge import Judge
from ttig.evaluation.samples import CHANGES, RECOLOURED, Samples
from ttig.evaluation.scores import SCORES
from ttig.evaluation.scores.base import Block, Captions, Score, Scores
from ttig.imaging import images
from ttig.runtime import sharding
from ttig.segmentation.features import FeatureNetwork
from ttig.storage import cache
from ttig.storage.probes import Probe
from ttig.storage.runs import Recipe
from ttig.structs import Params
from ttig.text.edits import ColourWords

if TYPE_CHECKING:
    from ttig.data.schema import Prepared


@dataclasses.dataclass(frozen=True)
class Options:
    samples: int | None = None  # By default, the config's.
    seed: int = 0
    split: str = "val"
    batch_size: int | None = None  # Global. No score depends on it.
    filter_captions: bool = False  # Applies the POS filter to a model that was trained without it.
    cache: epath.Path | None = None


class Networks(NamedTuple):
    """Those that score. The scores of one that is None are null."""

    features: FeatureNetwork | None
    classifier: Classifier | None
    judge: Judge | None  # If None, one is fitted on the features.


class Scorer:
    """It is also each score's `Context`."""

    def __init__(self, recipe: Recipe, data: "Prepared", networks: Networks, options: Options, pipeline: type) -> None:
        """`pipeline` is the class that reads `data`. It is passed in so that scoring needs no TensorFlow."""
        self._data, self._networks, self._options = data, networks, options
        self._mesh, config = sharding.make_mesh(), copy.deepcopy(recipe.config)
        config.seed = options.seed
        self.classifier = networks.classifier
        self.pos_filter = config.text.pos_filter = config.text.pos_filter or options.filter_captions
        self.samples = options.samples or min(config.evaluate.samples, data.count(options.split, "captions"))
        batch_size = options.batch_size or default_batch_size() * self._mesh.size
        if self.samples < SCORE_GROUPS:
            raise UserError(f"Scores need at least {SCORE_GROUPS} samples, not {self.samples}. Set --samples.")
        sharding.check_batch_size("--batch-size", batch_size, self._mesh.size)
        if recipe.classes and recipe.classes != list(data.classes):
            raise UserError(f"The model takes class labels, and {data.folder} has other classes than it knows.")

        self._pipeline = pipeline(data, recipe.encoders.vocabulary, config, batch_size, config.train.max_words)
        self._samples = Samples(recipe, data.classes, self._mesh, options.seed)
        self._fitting: dict[str, Any] = {
            "data": data.fingerprint,
            "size": config.generator.image_size,
            "zoom": config.data.zoom,
            "crops": config.data.resize,
            "fitted_photos": min(config.evaluate.fitted_photos, data.count("train")),
            **(networks.features.describe() if networks.features else {"features": None}),
        }
        self.not_independent = _not_independent(recipe, networks)
        fitted = "fitted" if networks.features else None
        self.protocol: dict[str, Any] = {
            "samples": self.samples,
            "seed": options.seed,
            "split": data.name_of_split(options.split),
            "judge": networks.judge.name if networks.judge else fitted,
            **(networks.classifier.describe() if networks.classifier else {"network": None}),
            **self._fitting,
        }

    def score(self, generator: Params, save_to: epath.Path | None = None) -> Scores:
        generator = sharding.put(generator, sharding.replicated(self._mesh))
        scores = [score(self) for score in self._possible(list(SCORES))]

        def look_at(batch: Numbered) -> dict[str, Any]:
            pixels = self._samples.paint(generator, batch)
            if save_to:
                self._save(pixels, batch, save_to)
            variants = self._samples.variants(generator, batch, pixels, self.colour_words)
            return self._observe(scores, pixels, batch) | variants

        batches = examples.numbered(self._pipeline, self._mesh, self._options.split, self.samples, "samples")
        nulls: Scores = {name: None for score in SCORES.values() for name in score.columns}
        return nulls | tallies.summed_up(scores, in_blocks(map(look_at, batches), self.samples))

    @functools.cached_property
    def real_scores(self) -> Scores:
        """Of the held-out photos. Their distances are from as many training photos."""
        cached = self._of_held_out["scores"] | self._cached("distances", self._measure_training_photos)
        stored = {name: None if np.isnan(value) else float(value) for name, value in cached.items()}
        for which in ("held-out", "train"):  # A user's own scores are never cached, as their code may change.
            if scores := self._started(SCORES.added, which):
                stored |= tallies.summed_up(scores, self._real_blocks(which, scores))
        nulls: Scores = {name: None for score in SCORES.values() if score.real_split for name in score.columns}
        return nulls | stored

    @property
    def probe(self) -> Probe | None:
        if not (network := self._networks.features):
            return None
        return Probe(network.name, network.input_size, self._fitting["features_weights"], self._observers.probe)

    @property
    def reference(self) -> dict[str, np.ndarray]:
        return self._of_held_out.get("reference", {})

    @property
    def texts(self) -> list[str]:
        return [caption.text for caption in self._held_out_captions]

    @functools.cached_property
    def captions(self) -> Captions:
        assert self._observers.judge
        sentences, wording = self._observers.judge.read(self.texts)
        return Captions(sentences, np.array([caption.image_id for caption in self._held_out_captions]), wording)

    @functools.cached_property
    def colour_words(self) -> ColourWords:
        word_ids = [caption.word_ids for caption in self._held_out_captions]
        return ColourWords(self._pipeline.vocabulary, self.texts, word_ids)

    @functools.cached_property
    def _held_out_captions(self) -> list[Any]:
        return list(self._pipeline.captions(self._options.split, self.samples))

    @functools.cached_property
    def _observers(self) -> observers.Observers:
        network, classifier, judge = self._networks
        if not network:
            return observers.Observers(self._mesh, classifier, None, {}, judge)
        fit = functools.partial(heads.fit, network, self._pipeline, self._mesh, self._fitting["fitted_photos"])
        fitted = cache.fetch(self._options.cache, "heads", self._fitting, fit)
        return observers.Observers(
            self._mesh, classifier, network, fitted["probe"], judge or FittedJudge.from_arrays(fitted["judge"])
        )

    @functools.cached_property
    def _of_held_out(self) -> Params:
        return self._cached("reference", self._measure_held_out_photos)

    def _cached(self, name: str, measure: Callable[[], Params]) -> Params:
        return cache.fetch(self._options.cache, name, self.protocol, measure)

    def _measure_held_out_photos(self) -> Params:
        """The reference, and ttig's own scores."""
        own = self._possible(SCORES.built_in)
        distinct = self._data.count(self._options.split)  # Later samples repeat these photos, with other captions.
        kept: dict[str, list[np.ndarray]] = {
            name: [] for name in tallies.read_by(score for score in own if score.real_split == "train")
        }

        def keeping(block: Block) -> Block:
            for name, parts in kept.items():
                parts.append(block.seen[name][block.numbers < distinct])
            return block

        held_out = self._started(SCORES.built_in, "held-out")
        scores = tallies.summed_up(held_out, map(keeping, self._real_blocks("held-out", own)))
        reference = {name: np.concatenate(parts) for name, parts in kept.items()}
        return {"scores": _storable(scores), "reference": reference}

    def _measure_training_photos(self) -> Params:
        distances = self._started(SCORES.built_in, "train")
        return _storable(tallies.summed_up(distances, self._real_blocks("train", distances))) if distances else {}

    def _possible(self, names: Sequence[str]) -> list[type[Score]]:
        """Those scores whose networks are here."""
        if unknown := tallies.read_by(SCORES.values()) - {*observers.NAMES, *CHANGES, RECOLOURED}:
            raise UserError(f"A score reads {min(unknown)!r}. It may read: {', '.join(observers.NAMES)}.")
        return [SCORES[name] for name in names if self._observers.absent.isdisjoint(SCORES[name].reads)]

    def _started(self, names: Sequence[str], real_split: str) -> list[Score]:
        return [score(self) for score in self._possible(names) if score.real_split == real_split]

    def _real_blocks(self, which: str, scores: Sequence[Any]) -> Iterator[Block]:
        def look_at(batch: Numbered) -> dict[str, Any]:
            return self._observe(scores, sharding.put_batch(self._mesh, batch.batch.image), batch)

        if which == "train":
            split, count, label = "train", min(self.samples, self._data.count("train")), "training photos"
        else:
            split, count, label = self._options.split, self.samples, "held-out photos"
        return in_blocks(map(look_at, examples.numbered(self._pipeline, self._mesh, split, count, label)), count)

    def _observe(self, scores: Sequence[Any], pixels: Array, batch: Numbered) -> dict[str, Any]:
        masks = sharding.put_batch(self._mesh, batch.batch.segmentation)
        return self._observers.observe(tallies.read_by(scores), pixels, masks)

    def _save(self, pixels: UInt8[Array, "B H W 3"], batch: Numbered, folder: epath.Path) -> None:
        """Each host writes its own rows."""
        shards = sorted(pixels.addressable_shards, key=lambda shard: shard.index[0].start or 0)
        for number, picture in zip(batch.numbers, np.concatenate([shard.data for shard in shards]), strict=True):
            if number < self.samples:
                images.write(folder / f"{number:06d}.png", picture)


def _storable(scores: Scores) -> Params:
    return {name: np.nan if value is None else value for name, value in scores.items()}


def _not_independent(recipe: Recipe, networks: Networks) -> list[str]:
    """The scores that come from a network that helped to train the generator."""
    teachers, seen_by_teachers = trained_with(recipe.config), set()
    if networks.classifier and "inception" in teachers:
        seen_by_teachers.add("inception")
    if networks.features and networks.features.name in teachers:
        seen_by_teachers.update(observers.OF_FEATURES)
        if not networks.judge:  # One is fitted on those features.
            seen_by_teachers.add("judge")
    if networks.judge and networks.judge.name == recipe.encoders.fingerprint():
        seen_by_teachers.add("judge")
    return [name for score in SCORES.values() if seen_by_teachers.intersection(score.reads) for name in score.columns]
