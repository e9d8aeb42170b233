"""Sampling from an exported model. It needs no TensorFlow, data set or network."""

import numbers
import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from etils import epath
from jaxtyping import Array, Int, UInt8, UInt32
from PIL import Image

from ttig import build, masks, ops, sharding
from ttig.errors import UserError
from ttig.storage.exported import Exported
from ttig.structs import Params
from ttig.text.vocabulary import Fate, Reading


class Model:
    """A trained generator with its text encoder. `ttig.load` opens one."""

    def __init__(self, exported: Exported) -> None:
        self.config = exported.config
        self.size: int = self.config.generator.image_size
        self.classes = exported.classes
        self.vocabulary = exported.vocabulary
        self._tagger = exported.tagger
        self._weights = jax.device_put((exported.text_encoder, exported.generator))
        self._networks = build.networks(self.config, self.vocabulary.size, len(self.classes))
        self._sample = sharding.jit(self._sample_one)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        return cls(Exported.load(epath.Path(path)))

    def read_caption(self, caption: str) -> Reading:
        """Which words the model gets, and which are filtered, unknown or cut off."""
        if not isinstance(caption, str):
            raise UserError(f"A caption is a string, not {type(caption).__name__}.")
        tagged = self._tagger.tag(caption)
        return self.vocabulary.read(tagged, self.config.train.max_words, self.config.text.pos_filter)

    def read_mask(self, mask: masks.Mask, background: str | None = None) -> UInt8[np.ndarray, "H W"]:
        """The mask as the model gets it: at the model's size, with 0 for the background."""
        return masks.fit(masks.read(mask, background, len(self.classes)), self.size)

    def generate(
        self,
        mask: masks.Mask | Sequence[masks.Mask],
        caption: str | Sequence[str],
        seed: int | Sequence[int] = 0,
        *,
        background: str | None = None,
    ) -> UInt8[np.ndarray, "*B H W 3"]:
        """Makes an image that follows the mask and the caption.

        Lists make a batch, in which a single mask, caption or seed serves every item. Each item equals the
        single call. The seed alone fixes the noise, so editing the mask or the caption changes nothing else.

        Args:
            mask: A path, a PIL image or an array of any size. Objects are white, or hold their class id.
            caption: What to show.
            seed: From 0 to 2**32 - 1.
            background: For an ambiguous mask, the values that are background, such as "0,255".
        """
        given = {"masks": _mask_list(mask), "captions": _list(caption), "seeds": _list(seed)}
        lengths = {name: len(items) for name, items in given.items() if items is not None}
        if len(set(lengths.values())) > 1:
            counts = ", ".join(f"{length} {name}" for name, length in lengths.items())
            raise UserError(f"Got {counts}. Give lists of one length, or a single value for all items.")
        count = max(lengths.values(), default=1)
        if count == 0:
            return np.zeros((0, self.size, self.size, 3), np.uint8)
        columns = (
            [self.read_mask(item, background) for item in given["masks"] or [mask]],
            [self._word_ids(item) for item in given["captions"] or [caption]],
            [_checked_seed(item) for item in given["seeds"] or [seed]],
        )
        # One program for one item: any batch size runs without recompiling, and rounds as the single call.
        pictures = [self._sample(self._weights, *(column[i % len(column)] for column in columns)) for i in range(count)]
        return np.stack(pictures) if lengths else np.array(pictures[0])

    def _word_ids(self, caption: Any) -> Int[np.ndarray, " T"]:
        reading = self.read_caption(caption)
        if not reading.having(Fate.KEPT):
            raise UserError(
                f"The caption {caption!r} has no usable word ({reading if reading.words else 'it has no words'}). "
                "Use nouns, adjectives or verbs from the captions that the model was trained on."
            )
        return reading.word_ids

    def _sample_one(
        self,
        weights: tuple[Params, Params],
        segmentation: UInt8[Array, "H W"],
        word_ids: Int[Array, " T"],
        seed: UInt32[Array, ""],
    ) -> UInt8[Array, "H W 3"]:
        text_encoder, generator = weights
        text = self._networks.text_encoder.bind({"params": text_encoder})(word_ids[None])
        noise = self._networks.generator.draw_noise(jax.random.key(seed), 1)
        generated = self._networks.generator.bind(generator)(segmentation[None], text, noise)
        return ops.to_pixels(generated.images[-1][0])


def _list(value: Any) -> list[Any] | None:
    """The items of a batch, or None for a single value."""
    is_batch = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1
    return list(value) if is_batch else None


def _mask_list(mask: Any) -> list[Any] | None:
    """Likewise for masks. Nested lists of numbers are one mask, and so is [H, W, up to 4 channels]."""
    if isinstance(mask, list | tuple):
        is_batch = all(isinstance(item, str | os.PathLike | Image.Image) or np.ndim(item) >= 2 for item in mask)
    else:
        dimensions = getattr(mask, "ndim", 0)
        is_batch = dimensions == 4 or (dimensions == 3 and mask.shape[-1] > 4)
    return list(mask) if is_batch else None


def _checked_seed(seed: Any) -> np.uint32:
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**32:
        raise UserError(f"seed={seed!r} must be a whole number from 0 to {2**32 - 1}.")
    return np.uint32(int(seed))
