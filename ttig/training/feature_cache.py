"""Pre-training's data when both towers are frozen: each photo's features and each caption's ids, computed once."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from ttig import ops
from ttig.data import order
from ttig.data.pipeline import Pipeline
from ttig.models.image_encoder import ImageEncoder, pool
from ttig.runtime import hosts, sharding
from ttig.structs import PADDING_ID, Batch, Params

_PHOTOS_AT_ONCE = 16  # On each device.
_DEVIATION_FLOOR = 0.1  # As a share of the mean deviation. It keeps a channel that is nearly dead from being amplified.


@dataclasses.dataclass(frozen=True)
class Split:
    """Every host holds all of it."""

    features: Float[np.ndarray, "photos 2 F"]  # Over the objects, and over the background.
    word_ids: Int[np.ndarray, "captions T"]
    photo: Int[np.ndarray, " captions"]  # Which each caption describes.
    statistics: Params  # For the `ObjectEncoder`'s `Standardise` layers.

    def batch(self, captions: Int[np.ndarray, " B"]) -> Batch:
        """Its images are the objects' features, and it has no masks."""
        photos = self.photo[captions]
        return Batch._make((self.features[photos, 0], None, self.word_ids[captions], photos))

    def shuffled(self, like: Pipeline, start: int) -> Iterator[Batch]:
        """Random captions, from a given step on, with a pipeline's seed, batch size and rows."""
        for step in itertools.count(start):
            captions = np.random.default_rng([like.config.seed, step]).integers(len(self.photo), size=like.batch_size)
            yield self.batch(captions[like.rows].ravel())

    def in_turn(self, like: Pipeline, stop: int) -> Iterator[Batch]:
        """The pairs that a pipeline's first batches hold: every photo once, before any has its next caption."""
        first = np.searchsorted(self.photo, np.arange(len(self.features)))
        counts = np.bincount(self.photo)
        for step in range(stop):
            picks = order.picks(like.config.seed, step, like.batch_size, len(self.features))
            captions = first[picks.example] + picks.caption % counts[picks.example]
            yield self.batch(captions[like.rows].ravel())

    def map_deviations(self) -> Float[np.ndarray, " F-3"]:
        maps = sorted(name for name in self.statistics if name.startswith("map_"))
        return np.concatenate([self.statistics[name]["deviation"] for name in maps])

    def by_word(self, vocabulary_size: int) -> tuple[Int[np.ndarray, " V"], Float[np.ndarray, "V F"]]:
        """For each id, how many photos have that word in a caption, and the mean of their standardised features."""
        caption, place = np.nonzero(self.word_ids != PADDING_ID)
        entries = np.ones(len(caption), np.float32), (self.word_ids[caption, place], self.photo[caption])
        describes = scipy.sparse.csr_array(entries, (vocabulary_size, len(self.features))).sign()
        photos, pooled = describes.sum(axis=1), self.statistics["pooled_statistics"]
        standard = (self.features[:, 0] - pooled["mean"]) / pooled["deviation"]
        return photos, describes @ standard / np.maximum(photos, 1)[:, None]


class FeatureCache:
    def __init__(self, encoder: ImageEncoder, backbone: Params, mesh: Mesh, pipeline: Pipeline) -> None:
        self._mesh, self._backbone = mesh, sharding.put(backbone, sharding.replicated(mesh))
        batch_size = _PHOTOS_AT_ONCE * mesh.size
        self._pipeline = dataclasses.replace(
            pipeline, batch_size=batch_size, rows=sharding.local_rows(mesh, batch_size)
        )

        def look(_: Params, backbone: Params, batch: Batch) -> tuple[Array, Array, list[Array]]:
            images, objects = ops.images_and_objects(batch)
            pyramid = encoder.backbone.bind({"params": backbone["backbone"]})(images).pyramid
            return batch.image_id, pool(pyramid, images, objects), [_moments(x) for x in pyramid]

        self._look = sharding.jit_over(mesh, look)

    def compute(self, split: str) -> Split:
        """From each photo's central crop."""
        count = self._pipeline.data.count(split)
        steps = math.ceil(count / self._pipeline.batch_size)
        hosts.say(f"pretrain: computing the features of {count:,} {split} photos.")
        batches = self._pipeline.batches(split, stop=steps, augment=False)
        looks = [
            jax.device_get(self._look({}, self._backbone, sharding.put_batch(self._mesh, batch)))
            for batch in hosts.with_progress(batches, steps)
        ]
        image_ids, pooled, moments = zip(*looks, strict=True)
        # The last batch runs on into the next epoch, by a number of photos that depends on the number of devices.
        each_once = np.argsort(np.concatenate(image_ids)[:count])
        features = np.concatenate(pooled)[each_once]

        on_objects = features[:, 0]
        statistics = {"pooled_statistics": _statistics(np.stack([on_objects, on_objects**2]).mean(axis=1))}
        for number, of_one_map in enumerate(zip(*moments, strict=True), start=1):
            statistics[f"map_statistics{number}"] = _statistics(np.concatenate(of_one_map)[each_once].mean(axis=0))
        return Split(features, *self._pipeline.all_word_ids(split), statistics)


def _moments(x: Float[Array, "B H W C"]) -> Float[Array, "B 2 C"]:
    """Each channel's mean, and its mean square."""
    rows = x.reshape(len(x), -1, x.shape[-1]).astype(jnp.float32)
    return jnp.stack([rows.mean(axis=1), jnp.square(rows).mean(axis=1)], axis=1)


def _statistics(moments: Float[np.ndarray, "2 C"]) -> Params:
    mean, mean_square = moments
    deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
    return {"mean": mean, "deviation": deviation + _DEVIATION_FLOOR * deviation.mean() + 1e-6}
