"""Sampling from an exported model. It needs no TensorFlow, data set or network."""

import numbers
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from etils import epath
from jaxtyping import Array, Float, Int, UInt8, UInt32
from PIL import Image

from ttig import build, masks, ops, sharding
from ttig.errors import UserError
from ttig.storage.exported import Exported
from ttig.structs import Params
from ttig.text.vocabulary import Fate, Reading


class Trace(NamedTuple):
    """How one image came about."""

    stages: list[UInt8[np.ndarray, "_ _ 3"]]  # Coarse to fine.
    attention: list[tuple[str, Float[np.ndarray, "_ _"]]]  # Each kept word's share of the last stage's attention.
    first_features: Float[np.ndarray, "_ _ C"]  # What the first stage passes on.


class Model:
    """A trained generator with its text encoder. `ttig.load` opens one."""

    def __init__(self, exported: Exported) -> None:
        self.config = exported.config
        self.size: int = self.config.generator.image_size
        self.classes = exported.classes
        self.vocabulary = exported.vocabulary
        self.tagger = exported.tagger
        self._weights = jax.device_put((exported.text_encoder, exported.generator))
        self._networks = build.networks(self.config, self.vocabulary.size, len(self.classes))
        self._sample = sharding.jit(lambda *inputs: self._run(*inputs)[0][-1])
        self._trace = sharding.jit(self._run)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        return cls(Exported.load(epath.Path(path)))

    def read_caption(self, caption: str) -> Reading:
        """Which words the model gets, and which are filtered, unknown or cut off."""
        if not isinstance(caption, str):
            raise UserError(f"A caption is a string, not {type(caption).__name__}.")
        tagged = self.tagger.tag(caption)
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
        items = ([column[index % len(column)] for column in columns] for index in range(count))
        pictures = [self._sample(self._weights, *item) for item in items]
        return np.stack(pictures) if lengths else np.array(pictures[0])

    def trace(
        self,
        mask: masks.Mask,
        caption: str,
        seed: int = 0,
        *,
        background: str | None = None,
        graft: Float[np.ndarray, "_ _ C"] | None = None,
    ) -> Trace:
        """Like `generate` for one image, but shows the work. `graft` replaces the first stage's features."""
        inputs = self.read_mask(mask, background), self._word_ids(caption), _checked_seed(seed)
        stages, attention, first_features = jax.device_get(self._trace(self._weights, *inputs, graft))
        words = self.read_caption(caption).having(Fate.KEPT)
        return Trace(stages, list(zip(words, attention, strict=False)), first_features)

    def _word_ids(self, caption: Any) -> Int[np.ndarray, " T"]:
        reading = self.read_caption(caption)
        if not reading.having(Fate.KEPT):
            raise UserError(
                f"The caption {caption!r} has no usable word ({reading if reading.words else 'it has no words'}). "
                "Use nouns, adjectives or verbs from the captions that the model was trained on."
            )
        return reading.word_ids

    def _run(
        self,
        weights: tuple[Params, Params],
        segmentation: UInt8[Array, "H W"],
        word_ids: Int[Array, " T"],
        seed: UInt32[Array, ""],
        graft: Array | None = None,
    ) -> tuple[list[Array], list[Array], Array]:
        """Each stage's image, each word's attention map, and the first stage's features."""
        text_encoder, generator = weights
        text = self._networks.text_encoder.bind({"params": text_encoder})(word_ids[None])
        noise = self._networks.generator.draw_noise(jax.random.key(seed), 1)
        inputs = segmentation[None], text, noise, None if graft is None else graft[None]
        generated, recorded = self._networks.generator.apply(generator, *inputs, mutable="intermediates")
        seen, stages = recorded["intermediates"], [ops.to_pixels(images[0]) for images in generated.images]
        last = seen.get(f"stage{len(stages)}")  # The first stage has no attention.
        attention = list(last["spatial_attention"]["weights"][0][0].transpose(2, 0, 1)) if last else []
        return stages, attention, seen["first_features"][0][0].astype(np.float32)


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
