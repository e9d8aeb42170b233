"""Makes sense of what users pass to a `Model`: single values or batches, seeds and regions."""

import numbers
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from ttig.errors import UserError
from ttig.imaging import masks
from ttig.imaging.masks.guessing import Ambiguous

_SAME_PIXELS = 0.98  # Two masks that agree on this share are one, saved in two ways.
_SAME_PROPORTIONS = 1.02  # Resizing rounds a mask's sides.


def as_list(value: Any) -> list[Any] | None:
    """The items of a batch, or None for a single value."""
    is_batch = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1
    return list(value) if is_batch else None


def batch_size(**lists: list[Any] | None) -> int | None:
    """None if every argument is a single value."""
    lengths = {name: len(items) for name, items in lists.items() if items is not None}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{length} {name}" for name, length in lengths.items())
        raise UserError(f"Got {counts}. Give lists of one length, or a single value for all items.")
    return max(lengths.values(), default=None)


def both_ends(value: Any) -> list[Any]:
    items = as_list(value)
    return [value, value] if items is None else items


def as_mask_list(mask: Any) -> list[Any] | None:
    """Likewise for masks. Nested lists of numbers are one mask, and so is [H, W, up to 4 channels]."""
    if isinstance(mask, list | tuple):
        is_batch = all(isinstance(item, str | os.PathLike | Image.Image) or _is_table(item) for item in mask)
    else:
        dimensions = getattr(mask, "ndim", 0)
        is_batch = dimensions == 4 or (dimensions == 3 and mask.shape[-1] > 4)
    return list(mask) if is_batch else None


def _is_table(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return any(isinstance(row, list | tuple) or np.ndim(row) for row in item[:1])
    return np.ndim(item) >= 2


def require_pairs(pairs: Any, name: str, least: int, most: int) -> None:
    """Of a mask and a caption."""
    if not isinstance(pairs, Sequence) or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise UserError(f'Give the {name} as a list of pairs, such as [("ball.png", "a red ball")].')
    if not least <= len(pairs) <= most:
        raise UserError(f"Got {len(pairs):,} {name}. Give from {least} to {most}.")


def require_no_channels(shape: tuple[int, ...]) -> None:
    if shape[0] in (3, 4):
        raise UserError(
            f"A mask of shape {list(shape)} may be one picture with its channels first, or {shape[0]} masks. "
            "For one, pass mask.transpose(1, 2, 0). For a batch, pass list(mask)."
        )


def read_region(region: masks.Mask, background: masks.Background | None, ids: np.ndarray) -> np.ndarray:
    try:
        return masks.read(region, background)
    except Ambiguous as error:
        white = masks.read(region, "black")
        if white.shape == ids.shape and np.mean(white == (ids == 0)) > _SAME_PIXELS:  # It is the mask's negative.
            return white
        raise error.naming("region-background") from None


def have_one_shape(shapes: Sequence[Sequence[int]]) -> bool:
    """Whether pictures have the same proportions."""
    ratios = [width / height for height, width in shapes]
    return max(ratios) <= _SAME_PROPORTIONS * min(ratios)


def lined_up(ids: np.ndarray, photo_size: tuple[int, int]) -> np.ndarray:
    """A mask at its photo's size."""
    width, height = photo_size
    if not have_one_shape([ids.shape, (height, width)]):
        raise UserError(
            f"The photo is {width}×{height} when upright, and its mask {ids.shape[1]}×{ids.shape[0]}. "
            "Draw the mask on the photo as a viewer shows it."
        )
    return np.asarray(Image.fromarray(ids).resize(photo_size, Image.Resampling.NEAREST))


def checked_seed(seed: Any) -> np.uint32:
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**32:
        raise UserError(f"seed={seed!r} must be a whole number from 0 to {2**32 - 1}.")
    return np.uint32(int(seed))


def checked_share(name: str, value: Any) -> np.float32:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise UserError(f"{name}={value!r} must be a number from 0 to 1.")
    return np.float32(float(value))
