"""Scores the checkpoints of one run under one protocol. Every host makes the same calls."""

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from etils import epath
from jaxtyping import Array, UInt8
from tqdm.auto import tqdm

from ttig import ops
from ttig.config import SCORE_GROUPS
from ttig.errors import UserError
from ttig.evaluation import segmentation, tally
from ttig.evaluation.classifier import Classifier, default_batch_size
from ttig.evaluation.judge import Judge
from ttig.evaluation.painter import Painter
from ttig.evaluation.tally import Captions, Distance, Reference, Scores, Seen, Tally
from ttig.imaging import images
from ttig.metrics.distributions import Moments
from ttig.runtime import hosts, sharding
from ttig.storage import cache
from ttig.storage.exported import Exported
from ttig.structs import Batch, Params

if TYPE_CHECKING:
    from ttig.data.schema import Prepared

_PROBED_SAMPLES = 1_000


@dataclasses.dataclass(frozen=True)
class Options:
    samples: int | None = None  # By default, the config's.
    seed: int = 0
    batch_size: int | None = None  # Global. No score depends on it.
    filter_captions: bool = False  # Applies the POS filter to a model that was trained without it.
    cache: epath.Path | None = None


class Scorer:
    def __init__(
        self,
        model: Exported,
        data: "Prepared",
        judge: Judge,
        classifier: Classifier | None,
        options: Options,
        pipeline: type,
    ) -> None:
        """`pipeline` is the class that reads `data`. It is passed in so that scoring needs no TensorFlow."""
        self._data, self._judge, self._classifier, self._options = data, judge, classifier, options
        self._mesh, self._config = sharding.make_mesh(), copy.deepcopy(model.config)
        self._config.seed = options.seed
        self.pos_filter = self._config.text.pos_filter = model.config.text.pos_filter or options.filter_captions
        self.samples = options.samples or min(self._config.evaluate.samples, data.count("val", "captions"))
        self._batch_size = options.batch_size or default_batch_size() * self._mesh.size
        if self.samples < SCORE_GROUPS:
            raise UserError(f"Scores need at least {SCORE_GROUPS} samples, not {self.samples}. Set --samples.")
        sharding.check_batch_size("--batch-size", self._batch_size, self._mesh.size)
        if model.classes and model.classes != list(data.classes):
            raise UserError(f"The model takes class labels, and {data.folder} has other classes than it knows.")
        self._rows = sharding.local_rows(self._mesh, self._batch_size)
        words = self._config.train.max_words
        self._pipeline = pipeline(data, model.vocabulary, self._config, self._batch_size, words, self._rows)
        self._painter = Painter(model, data.classes, self._mesh, options.seed)
        self._look = sharding.jit_over(self._mesh, self._look_at)

        self._photos = {"data": data.fingerprint, "size": self._config.generator.image_size}
        self._photos |= {"zoom": self._config.data.zoom, "segmenter_steps": self._config.evaluate.segmenter_steps}
        self.protocol: dict[str, Any] = {"samples": self.samples, "seed": options.seed, "judge": judge.name}
        self.protocol |= (classifier.describe() if classifier else {"network": None}) | self._photos

    @property
    def real_scores(self) -> Scores:
        """Of the held-out photos. Their FID and KID are from as many training photos."""
        return self._real[0]

    def score(self, generator: Params, save_to: epath.Path | None = None) -> Scores:
        generator = sharding.put(generator, sharding.replicated(self._mesh))
        paint = functools.partial(self._paint, generator, save_to)
        counted, distance = Tally(self._captions, self._classifier), Distance(self._real[1])
        for numbers, seen in self._seen("generated", "val", self.samples, paint):
            counted.add(numbers, seen)
            distance.add(seen.features)
        probed = min(self.samples, _PROBED_SAMPLES)
        responses = self._painter.responses(generator, self._batches("val", probed), probed)
        return counted.scores() | distance.scores() | responses

    def _paint(self, generator: Params, save_to: epath.Path | None, batch: Batch) -> UInt8[Array, "B H W 3"]:
        pixels = self._painter.paint(generator, batch)
        if save_to:
            shards = sorted(pixels.addressable_shards, key=lambda shard: shard.index[0].start or 0)
            for number, picture in zip(batch.image_id, np.concatenate([shard.data for shard in shards]), strict=True):
                if number < self.samples:
                    images.write(save_to / f"{number:06d}.png", picture)
        return pixels

    def _batches(self, split: str, count: int) -> Iterator[Batch]:
        """Centre crops. The last batch runs on past `count`, and its surplus is dropped later."""
        batches = self._pipeline.batches(split, stop=math.ceil(count / self._batch_size), augment=False)
        for step, batch in enumerate(batches):
            yield batch._replace(image_id=(step * self._batch_size + self._rows).astype(np.int32))

    def _seen(
        self, label: str, split: str, count: int, paint: Callable[[Batch], Array] | None = None
    ) -> Iterator[tuple[np.ndarray, Seen]]:
        def looks() -> Iterator[Seen]:
            for batch in _with_progress(self._batches(split, count), label, math.ceil(count / self._batch_size)):
                pixels = paint(batch) if paint else sharding.put_batch(self._mesh, batch.image)
                yield self._look({}, self._frozen, (pixels, sharding.put_batch(self._mesh, batch.segmentation)))

        return tally.in_blocks(_fetched(looks()), count)

    def _look_at(self, _: Params, frozen: Params, batch: tuple[Array, Array]) -> Seen:
        pixels, masks = batch
        with jax.default_matmul_precision("highest"):  # Accelerators would round to bfloat16 or TF32.
            no_features = jax.numpy.zeros((len(pixels), 0))
            features = self._classifier.features(frozen["inception"], pixels) if self._classifier else no_features
            overall = self._judge.look(frozen["judge"], ops.from_pixels(pixels), ops.objects_of(masks))
            found = segmentation.found_objects(frozen["segmenter"], pixels)
        return Seen._make((features, overall, found, segmentation.true_objects(masks)))

    @functools.cached_property
    def _frozen(self) -> Params:
        def train() -> Params:
            config, steps = copy.deepcopy(self._config), self._config.evaluate.segmenter_steps
            config.seed, config.data.flip = 0, True
            pipeline = dataclasses.replace(self._pipeline, config=config, batch_size=segmentation.BATCH_SIZE, rows=None)
            return segmentation.train(_with_progress(pipeline.batches("train", stop=steps), "segmenter", steps), steps)

        segmenter = cache.fetch(self._options.cache, "segmenter", self._photos, train)
        inception = self._classifier.params if self._classifier else {}
        weights = {"inception": inception, "judge": self._judge.image_encoder, "segmenter": segmenter}
        return sharding.put(weights, sharding.replicated(self._mesh))

    @functools.cached_property
    def _captions(self) -> Captions:
        image_id, texts = zip(*self._pipeline.captions("val", self.samples), strict=True)
        wordings, wording = np.unique(list(map(self._judge.word_ids, texts)), axis=0, return_inverse=True)
        if np.mean(wordings[wording, 0] == 0) > 0.1:
            raise UserError(f"The judge knows no word of many captions in {self._data.folder}. Name another --judge.")
        return Captions(self._judge.sentences(wordings)[wording], np.array(image_id), wording)

    @functools.cached_property
    def _real(self) -> tuple[Scores, Reference]:
        stored = cache.fetch(self._options.cache, "reference", self.protocol, self._measure_real_photos)
        scores = {name: None if np.isnan(value) else float(value) for name, value in stored["scores"].items()}
        moments = Moments(int(stored["samples"]), stored["first"], stored["second"])
        return scores, Reference(moments, [block for _, block in sorted(stored.get("blocks", {}).items())])

    def _measure_real_photos(self) -> Params:
        photos = min(self.samples, self._data.count("val"))  # Later samples repeat these, with other captions.
        counted = Tally(self._captions, self._classifier)
        reference = Reference.empty(self._classifier.head.shape[1] if self._classifier else 0)
        for numbers, seen in self._seen("held-out photos", "val", self.samples):
            counted.add(numbers, seen)
            reference = reference.adding(seen.features[numbers < photos])
        distance = Distance(reference)
        if self._classifier:
            for _, seen in self._seen("training photos", "train", min(self.samples, self._data.count("train"))):
                distance.add(seen.features)
        scores = {
            name: np.nan if value is None else value for name, value in (counted.scores() | distance.scores()).items()
        }
        blocks = {str(number): block for number, block in enumerate(reference.blocks)}
        return {"scores": scores, "blocks": blocks, **reference.moments._asdict()}


def _with_progress(batches: Iterable[Batch], label: str, total: int) -> Iterable[Batch]:
    hosts.say(f"evaluate: {label}, {total:,} batches.")
    return tqdm(batches, total=total, unit="batch", leave=False, disable=None if hosts.is_lead() else True)


def _fetched(results: Iterator[Seen]) -> Iterator[Seen]:
    """Reads each result only once the next is under way, so that the devices never wait."""
    pending = next(results)
    for following in results:
        yield jax.device_get(pending)
        pending = following
    yield jax.device_get(pending)
