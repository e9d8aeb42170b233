"""The one mask reader, for data preparation, the command line and Python."""

import os
import re

import numpy as np
from jaxtyping import Bool, UInt8
from PIL import Image, ImageColor, ImageOps

from ttig import images
from ttig.errors import UserError

Mask = str | os.PathLike[str] | Image.Image | np.ndarray

IGNORE_ID = 255  # As in VOC: an outline around objects that belongs to no class.
MAX_CLASSES = 254

_NOISE = 48  # How far JPEG compression may move a channel, out of 255.


def read(
    mask: Mask, background: str | None = None, classes: int = 0, name: str | None = None
) -> UInt8[np.ndarray, "H W"]:
    """Class ids at the mask's own size, with 0 for the background. docs/masks.md lists the accepted forms.

    Args:
        mask: A file, a PIL image or an array.
        background: The values that are background, such as "0,255", "91-255" or "#000000".
        classes: How many classes to tell apart. With 0, every object gets id 1.
        name: What messages call the mask, if not its path.
    """
    name = name or (os.fspath(mask) if isinstance(mask, str | os.PathLike) else "The mask")
    picture = _open(mask, name)
    if classes > 1:
        return _class_ids(picture, background, classes, name)
    objects = _objects(picture, name) if background is None else ~_matches(picture, background, name)
    return objects.astype(np.uint8)


def fit(segmentation: np.ndarray, size: int) -> UInt8[np.ndarray, "size size"]:
    """Scales the long side to `size` and centres the mask on background, so nothing is lost or stretched."""
    height, width = (max(round(side * size / max(segmentation.shape)), 1) for side in segmentation.shape)
    scaled = Image.fromarray(segmentation.astype(np.uint8)).resize((width, height), Image.Resampling.NEAREST)
    square = Image.new("L", (size, size))
    square.paste(scaled, ((size - width) // 2, (size - height) // 2))
    return np.asarray(square)


def _open(mask: Mask, name: str) -> Image.Image:
    if isinstance(mask, str | os.PathLike):
        picture = images.read(mask)
    elif isinstance(mask, Image.Image):
        picture = mask
        images.check_size(picture.size, name)
    else:
        picture = _from_array(np.asarray(mask))
    picture = ImageOps.exif_transpose(picture)
    return _from_array(np.asarray(picture)) if picture.mode == "F" else picture


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[-1] == 1:
        array = array[..., 0]
    is_picture = array.ndim == 2 or (array.ndim == 3 and array.shape[-1] in (2, 3, 4))
    if not is_picture or array.size == 0 or array.dtype.kind not in "biuf":
        raise UserError(
            "A mask is a path, a PIL image, or numbers of shape [H, W] or [H, W, channels]. "
            f"This one is {array.dtype} of shape {list(array.shape)}."
        )
    images.check_size((array.shape[1], array.shape[0]), "The mask")
    low, high, limit = array.min(), array.max(), 65535 if array.ndim == 2 else 255
    if not 0 <= low <= high <= limit:
        raise UserError(f"The mask's values run from {low} to {high}. Use 0 for the background and 1 for objects.")
    if array.dtype.kind in "bf" or array.ndim == 3:
        array = np.rint(array * np.float32(255 if high <= 1 else 1))
    return Image.fromarray(array.astype(np.uint8 if high <= 255 else np.uint16))


def _objects(picture: Image.Image, name: str) -> Bool[np.ndarray, "H W"]:
    if picture.mode == "P" and _is_label_palette(picture):
        ids = np.asarray(picture)
        return (ids != 0) & (ids != IGNORE_ID)
    if (cut_out := _cut_out(picture, name)) is not None:
        return cut_out
    grey = _brightness(picture)
    if grey is None or (objects := _bright_parts(grey)) is None:
        raise _ambiguous(name, picture)
    return objects


def _class_ids(picture: Image.Image, background: str | None, classes: int, name: str) -> UInt8[np.ndarray, "H W"]:
    grey_palette = picture.mode == "P" and not _is_label_palette(picture)
    ids, are_colours = _stored_values(picture.convert("RGBA") if grey_palette else picture)
    rule = f"Use a grey or palette image with 0 for the background and the class ids 1 to {classes}."
    if are_colours:
        raise UserError(f"{name} holds colours, not class ids. {rule}")
    if background is not None:
        ids = np.where(_matches(picture, background, name), 0, ids)
    labelled = np.where(ids == IGNORE_ID, 0, ids)
    if ids.any() and not labelled.any() and (grey_palette or picture.mode != "P"):
        raise UserError(f"{name} is black and white, so it does not say which class its objects are. {rule}")
    if labelled.max() > classes:
        raise UserError(f"{name} holds the id {labelled.max()}, which is not a class. {rule}")
    return labelled.astype(np.uint8)


def _is_label_palette(picture: Image.Image) -> bool:
    """Label maps colour their ids, with black for 0. A palette of greys only stores a grey picture."""
    palette = np.reshape(picture.getpalette("RGB") or [], (-1, 3))
    used = palette[np.flatnonzero(picture.histogram()[: len(palette)])]
    grey = len(used) > 0 and not np.ptp(used, axis=1).any()
    return not grey and not palette[:1].any() and picture.info.get("transparency", 0) == 0


def _cut_out(picture: Image.Image, name: str) -> Bool[np.ndarray, "H W"] | None:
    """The opaque parts, if any part is transparent."""
    if not picture.has_transparency_data:
        return None
    rgba = np.asarray(picture.convert("RGBA"))
    alpha = rgba[..., 3]
    # Painting tools export translucent strokes, so opaque is relative to the strongest.
    opaque = alpha > alpha.max() // 2
    if opaque.all():
        return None
    paint = rgba[opaque][:, :3]
    black, white = np.sum(paint.max(axis=1) < _NOISE), np.sum(paint.min(axis=1) > 255 - _NOISE)
    if min(black, white) > 0.01 * len(paint) and black + white > 0.9 * len(paint):
        raise _ambiguous(name, picture, "is black, white and transparent")
    return opaque


def _brightness(picture: Image.Image) -> np.ndarray | None:
    """One number per pixel, if the picture is grey or is a single colour on black."""
    if picture.mode == "L" or picture.mode.startswith("I"):
        return np.asarray(picture)
    rgb = picture.convert("RGB")
    pixels = np.asarray(rgb)
    red, green, blue = np.moveaxis(pixels, -1, 0)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return red
    lit = pixels[np.maximum(np.maximum(red, green), blue) > _NOISE]
    if not len(lit):
        return None
    sample = lit[:: len(lit) // 10_000 + 1].astype(np.float32)
    paint = np.median(sample[sample.sum(axis=1) >= sample.sum(axis=1).max() / 2], axis=0)
    along = paint / (paint @ paint)
    if np.mean(np.abs(sample - np.outer(np.minimum(sample @ along, 1), paint)).max(axis=1) > _NOISE) > 0.05:
        return None
    # A dull photo has one hue too, but no flat parts. A mask's stay exact even in a JPEG.
    if sum(sorted(rgb.convert("L").histogram())[-2:]) < red.size / 4:
        return None
    return np.asarray(rgb.convert("L", (*(255 * along).tolist(), 0)))


def _bright_parts(grey: np.ndarray) -> Bool[np.ndarray, "H W"] | None:
    """The objects of a two-tone picture, whose edges may be soft. None for a label map or a photo."""
    counts = np.bincount(grey.ravel())
    values = np.flatnonzero(counts)
    white = 255 if values[-1] <= 255 else 65535
    if len(values) <= 2 and values[0] == 0:
        return grey > 0
    if values.tolist() == [1]:
        return grey > 0
    if values[-1] <= white // 2 or (values[0] > white // 2 and values[0] < white - _NOISE * white // 255):
        return None
    if len(values) > 2:
        # A label fills flat regions. A soft edge's shades are thin lines, and a photo is mostly mid-tones.
        inner = grey[1:-1, 1:-1]
        flat = (
            (inner == grey[:-2, 1:-1])
            & (inner == grey[2:, 1:-1])
            & (inner == grey[1:-1, :-2])
            & (inner == grey[1:-1, 2:])
        )
        between = values[1:-1]
        fills_regions = np.bincount(inner[flat], minlength=len(counts))[between] >= counts[between] / 4
        if fills_regions.mean() >= 0.5 or counts[white // 8 : white - white // 8].sum() > grey.size / 2:
            return None
    return grey > white // 2


def _stored_values(picture: Image.Image) -> tuple[np.ndarray, bool]:
    """Each pixel's id or grey level, or else its colour as 0xRRGGBB, and whether they are colours."""
    if picture.mode in ("P", "L") or picture.mode.startswith("I"):
        return np.asarray(picture), False
    red, green, blue = np.moveaxis(np.asarray(picture.convert("RGB")).astype(np.int32), -1, 0)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return red, False
    return red << 16 | green << 8 | blue, True


def _matches(picture: Image.Image, background: str, name: str) -> Bool[np.ndarray, "H W"]:
    values, are_colours = _stored_values(picture)
    matched = np.zeros(values.shape, bool)
    for item in re.split(r"\s*,\s*", str(background).strip()):
        if re.fullmatch(r"#[0-9a-fA-F]{6}", item):
            matched |= np.all(np.asarray(picture.convert("RGB")) == ImageColor.getrgb(item), axis=-1)
        elif not (span := re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", item)) or int(span[1]) > int(
            span[2] or span[1]
        ):
            raise UserError(f"Cannot read the background {item!r}. Write values, ranges or colours: 0,91-255,#000000.")
        elif are_colours:
            raise UserError(f"{name} is in colour, so give its background as colours, such as #000000, not {item}.")
        else:
            matched |= (int(span[1]) <= values) & (values <= int(span[2] or span[1]))
    if picture.has_transparency_data:
        matched |= np.asarray(picture.convert("RGBA"))[..., 3] == 0
    return matched


def _ambiguous(name: str, picture: Image.Image, reason: str = "is not black and white") -> UserError:
    stored, are_colours = _stored_values(picture)
    values, counts = np.unique(stored, return_counts=True)
    commonest = [f"#{value:06x}" if are_colours else str(value) for value in values[np.argsort(-counts)][:6]]
    return UserError(
        f"{name} {reason}, so it is ambiguous which parts are objects. Its commonest values, of {len(values):,}, "
        f"are {', '.join(commonest)}. List the background's with --background (in Python, background=), "
        f"such as --background '{commonest[0]}'."
    )
