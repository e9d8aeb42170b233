"""Turns a mask of any form into a PIL image, and reads the values that it stores."""

import io
import os
from typing import Any

import numpy as np
from etils import epath
from PIL import Image, ImageOps

from ttig.errors import UserError
from ttig.imaging import images

type Mask = str | os.PathLike[str] | Image.Image | np.ndarray

IGNORE_ID = 255  # As in VOC: an outline around objects that belongs to no class.
MID_GREY = 127

_LARGEST_ID = 65535
_OVERSHOOT = 0.5  # How far noise or resampling may carry a probability beyond 0 and 1.
_TINT = 8  # How far lossy compression may move a grey pixel's channels apart.
_FORMS = "A mask is a path, a PIL image, or numbers of shape [H, W] or [H, W, channels]."


def load(mask: Mask, name: str) -> tuple[Image.Image, bool]:
    """The upright picture, and whether someone may have drawn it. Truth values and probabilities say what is object."""
    if isinstance(mask, str | os.PathLike):
        path = epath.Path(os.path.expanduser(mask))
        mask = _read_array(path, name) if path.suffix.lower() == ".npy" else images.read(path, name)
    if not isinstance(mask, Image.Image):
        array = _as_array(mask, name)
        is_stated = array.dtype.kind == "b" or (array.dtype.kind == "f" and array.max() <= 1 + _OVERSHOOT)
        return _from_array(array, name), not is_stated or array.ndim == 3
    images.check_size(mask.size, name)
    with images.blaming(name):
        picture = ImageOps.exif_transpose(mask)
        if picture.mode in ("LAB", "HSV", "La", "RGBa", "YCbCr"):
            picture = picture.convert({"La": "LA", "RGBa": "RGBA"}.get(picture.mode, "RGB"))
    picture.format = mask.format
    return (_from_array(np.asarray(picture), name) if picture.mode in ("F", "I") else picture), True


def stored_values(picture: Image.Image) -> tuple[np.ndarray, bool]:
    """Each pixel's id or grey level, or else its colour as 0xRRGGBB, and whether they are colours."""
    if picture.mode == "L" or picture.mode.startswith("I") or (picture.mode == "P" and not _has_grey_palette(picture)):
        return np.asarray(picture), False
    red, green, blue = np.moveaxis(np.asarray(_rgb(picture)).astype(np.int32), -1, 0)
    tint = max(np.abs(red - green).max(), np.abs(blue - green).max())
    if tint <= (_TINT if green.max() > MID_GREY else 0):  # Among dark colours, small differences are ids.
        return green, False
    return red << 16 | green << 8 | blue, True


def is_lossy(picture: Image.Image) -> bool:
    """Such a file's black has flat patches of 1 and 2, which are not labels."""
    return picture.format in ("JPEG", "WEBP", "AVIF")


def is_label_map(picture: Image.Image) -> bool:
    """Label maps colour their ids, with black for 0. A palette of greys only stores a grey picture."""
    if picture.mode != "P" or _has_grey_palette(picture):
        return False
    return not any((picture.getpalette("RGB") or [])[:3]) and picture.info.get("transparency", 0) == 0


def _rgb(picture: Image.Image) -> Image.Image:
    return picture.convert("RGBA").convert("RGB") if picture.has_transparency_data else picture.convert("RGB")


def _has_grey_palette(picture: Image.Image) -> bool:
    palette = np.reshape(picture.getpalette("RGB") or [], (-1, 3))
    used = palette[np.flatnonzero(picture.histogram()[: len(palette)])]
    return len(used) > 0 and not np.ptp(used, axis=1).any()


def _read_array(path: epath.Path, name: str) -> np.ndarray:
    with images.blaming(name):
        content = path.read_bytes()
    try:
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # NumPy parses the header as Python, and passes on whatever that raises.
        raise UserError(f"{name} is not a whole array of numbers. Save one with numpy.save.") from error


def _as_array(mask: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(mask)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"{_FORMS} This one's rows differ in length, or it cannot become an array.") from error
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    if array.ndim == 3 and array.shape[-1] == 1:
        array = array[..., 0]
    is_picture = array.ndim == 2 or (array.ndim == 3 and array.shape[-1] in (2, 3, 4))
    if not is_picture or array.size == 0 or array.dtype.kind not in "biuf":
        raise UserError(f"{_FORMS} {name} is {array.dtype} of shape {list(array.shape)}.")
    images.check_size((array.shape[1], array.shape[0]), name)
    if array.ndim == 3 and array.shape[-1] == 3 and array.dtype.kind in "bf" and (array == array[..., :1]).all():
        return array[..., 0]
    return array


def _from_array(array: np.ndarray, name: str) -> Image.Image:
    low, high = array.min(), array.max()
    if array.dtype.kind in "bf" and low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT:
        shades = np.rint(255 * array.clip(0, 1).astype(np.float32)) if array.ndim == 3 else 255 * (array >= 0.5)
        return Image.fromarray(shades.astype(np.uint8))
    if not 0 <= low <= high <= (2**32 if array.ndim == 2 else 255):
        raise UserError(f"{name} has values from {low} to {high}. Use 0 for the background and 1 for objects.")
    if high > _LARGEST_ID:
        array = np.ceil(array * (_LARGEST_ID / float(high))).clip(0, _LARGEST_ID)
    whole = np.rint(array) if array.dtype.kind == "f" else array
    return Image.fromarray(whole.astype(np.uint8 if high <= 255 else np.uint16))
