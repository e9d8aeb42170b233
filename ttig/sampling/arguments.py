"""Makes sense of what users pass to a `Model`: single values or batches, seeds and regions."""

import numbers
import os
from typing import Any

import numpy as np
from PIL import Image

from ttig.errors import UserError
from ttig.imaging import masks
from ttig.imaging.masks.guessing import Ambiguous

_SAME_PIXELS = 0.98  # Two masks that agree on this share are one, saved in two ways.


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


def checked_seed(seed: Any) -> np.uint32:
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**32:
        raise UserError(f"seed={seed!r} must be a whole number from 0 to {2**32 - 1}.")
    return np.uint32(int(seed))


def checked_truncation(truncation: Any) -> np.float32:
    if not isinstance(truncation, numbers.Real) or not 0 <= float(truncation) <= 1:
        raise UserError(f"truncation={truncation!r} must be a number from 0 to 1.")
    return np.float32(float(truncation))
