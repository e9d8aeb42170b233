"""The tf.data pipeline that turns a prepared data set into batches."""

import dataclasses
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from jaxtyping import Int

from ttig.config import Config
from ttig.data import order
from ttig.data.schema import Example, Prepared
from ttig.structs import Batch
from ttig.text.tagging import Tagged
from ttig.text.vocabulary import Vocabulary


class Caption(NamedTuple):
    image_id: int
    text: str  # As typed.
    word_ids: Int[np.ndarray, " T"]


class _Plan(NamedTuple):
    """An example before decoding, with every choice about it made."""

    image: Any
    segmentation: Any
    window: Any  # Top, left, height and width of the crop.
    flip: Any
    word_ids: Any
    image_id: Any


_TYPES = [tf.string, tf.string, tf.int32, tf.bool, tf.int32, tf.int32]


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """Training examples are cropped and flipped at random. Held-out ones are cropped in the centre."""

    data: Prepared
    vocabulary: Vocabulary
    config: Config
    batch_size: int
    max_words: int
    rows: np.ndarray | None = None  # The slots of each batch that this host reads. By default, all.

    def batches(self, split: str, start: int = 0, stop: int | None = None, augment: bool = True) -> Iterator[Batch]:
        """The batches of steps `start` up to `stop`, or for ever."""
        augment &= split == "train"
        records, size = self.data.records(split), self.config.generator.image_size
        method = self.config.data.resize
        rows = np.arange(self.batch_size) if self.rows is None else self.rows

        # Not Dataset.from_generator: it retunes the whole process's malloc, which slows the training step.
        def plan(step: tf.Tensor) -> _Plan:
            columns = tf.numpy_function(lambda s: self._plan(records, int(s), rows, augment), [step], _TYPES)
            return _Plan(*(tf.ensure_shape(x, (len(rows), *shape)) for x, shape in zip(columns, shapes, strict=True)))

        shapes = _Plan(image=(), segmentation=(), window=(4,), flip=(), word_ids=(self.max_words,), image_id=())
        as_written = tf.autograph.experimental.do_not_convert
        return (
            tf.data.Dataset.range(start, sys.maxsize if stop is None else stop)
            .map(as_written(plan))
            .prefetch(2)
            .unbatch()
            .map(as_written(lambda example: _decode(example, size, method)), num_parallel_calls=tf.data.AUTOTUNE)
            .batch(len(rows))
            .prefetch(2)
            .as_numpy_iterator()
        )

    def captions(self, split: str, count: int) -> Iterator[Caption]:
        """That of each of the first examples."""
        records = self.data.records(split)
        picks = order.picks(self.config.seed, 0, count, len(records))
        for index, turn in zip(picks.example.tolist(), picks.caption, strict=True):
            text, tagged = Example.parse(records[index]).caption(turn)
            yield Caption(index, text, self._word_ids(tagged))

    def all_captions(self, split: str, count: int) -> Iterator[list[str]]:
        """Every caption, as typed, of each of the first examples' photos."""
        records = self.data.records(split)
        for index in order.picks(self.config.seed, 0, count, len(records)).example.tolist():
            yield [text for text, _ in Example.parse(records[index]).captions]

    def all_word_ids(self, split: str) -> tuple[Int[np.ndarray, "N T"], Int[np.ndarray, " N"]]:
        """The word ids of every caption, in the photos' order, and the image id of each."""
        word_ids, image_ids = [], []
        for image_id, record in enumerate(self.data.records(split)):
            for _, tagged in Example.parse(record).captions:
                word_ids.append(self._word_ids(tagged))
                image_ids.append(image_id)
        return np.stack(word_ids), np.array(image_ids, np.int32)

    def _word_ids(self, caption: Tagged) -> Int[np.ndarray, " T"]:
        return self.vocabulary.read(caption, self.max_words, self.config.text.pos_filter).word_ids

    def _plan(self, records: Any, step: int, rows: np.ndarray, augment: bool) -> _Plan:
        whole = order.picks(self.config.seed, step, self.batch_size, len(records))
        picks = order.Picks(*(column[rows] for column in whole))
        examples = [Example.parse(record) for record in records.__getitems__(picks.example.tolist())]
        picks = picks if augment else picks.centred()
        shapes = np.array([(example.height, example.width) for example in examples])
        side = np.maximum(np.rint(shapes.min(axis=1, keepdims=True) / self.config.data.zoom), 1)
        captions = [example.caption(turn)[1] for example, turn in zip(examples, picks.caption, strict=True)]
        return _Plan(
            image=np.array([example.image for example in examples], object),
            segmentation=np.array([example.segmentation for example in examples], object),
            window=np.hstack([picks.corners(shapes - side), side, side]).astype(np.int32),
            flip=picks.flips & self.config.data.flip,
            word_ids=np.stack([self._word_ids(tagged) for tagged in captions]),
            image_id=picks.example.astype(np.int32),
        )


def _decode(plan: _Plan, size: int, method: str) -> Batch:
    """Cuts one window from the photo and its mask, scales both to `size`, and may flip both."""
    top, left, side, _ = tf.unstack(plan.window)

    def decode_png(encoded: tf.Tensor, channels: int) -> tf.Tensor:
        return tf.slice(tf.io.decode_png(encoded, channels), [top, left, 0], [side, side, channels])

    image = tf.cond(
        tf.io.is_jpeg(plan.image),
        lambda: tf.io.decode_and_crop_jpeg(plan.image, plan.window, 3, dct_method="INTEGER_ACCURATE"),
        lambda: decode_png(plan.image, 3),
    )
    cropped = image, decode_png(plan.segmentation, 1)
    scaled = tf.cond(tf.equal(side, size), lambda: cropped, lambda: _resize(*cropped, size, method))
    image, segmentation = tf.cond(plan.flip, lambda: tuple(tf.reverse(x, [1]) for x in scaled), lambda: scaled)
    return Batch(
        tf.reshape(image, (size, size, 3)), tf.reshape(segmentation, (size, size)), plan.word_ids, plan.image_id
    )


def _resize(image: tf.Tensor, segmentation: tf.Tensor, size: int, method: str) -> tuple[tf.Tensor, tf.Tensor]:
    smooth = tf.image.resize(image, (size, size), method, antialias=True)
    return tf.saturate_cast(tf.round(smooth), tf.uint8), tf.image.resize(segmentation, (size, size), "nearest")
