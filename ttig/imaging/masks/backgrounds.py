"""Finds the background that a user has named."""

import contextlib
import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool
from PIL import Image, ImageColor

from ttig.errors import UserError
from ttig.imaging.masks import guessing, pictures

type Background = str | int | Sequence[str | int]

_WORDS = ("white", "black", "transparent")
_LABELS_SHARE = 0.9  # If so many of the shades fill regions, even the faintest is a label.
_FULL_INK = 90  # A percentile of the marks. The very darkest may be specks.
_COLOUR = re.compile(r"#[0-9a-f]{6}")
_SPAN = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")


def check(background: Background | None) -> None:
    """Call this before reading many masks, so that a misspelt option is one fault and not one for each."""
    if background is not None:
        parse(background)


def parse(background: Background) -> list[str]:
    """One word, or any number of values, ranges and colours."""
    text = ",".join(map(str, background)) if isinstance(background, list | tuple | set | range) else str(background)
    items = [item.strip() for item in text.lower().split(",")]
    for item in items:
        span = _SPAN.fullmatch(item)
        is_span = span and int(span[1]) <= int(span[2] or span[1])
        if not (is_span or _COLOUR.fullmatch(item) or (item in _WORDS and len(items) == 1)):
            raise UserError(
                f"Cannot read the background {item!r}. Write white, black or transparent alone, "
                "or values, ranges and colours: 0,91-255,#000000."
            )
    return items


def where(picture: Image.Image, items: Sequence[str], name: str) -> Bool[np.ndarray, "H W"]:
    """`items` come from `parse`. Whatever is transparent is background too."""
    transparent = ~guessing.opaque_parts(picture)
    if items[0] == "transparent":
        if not picture.has_transparency_data:
            raise UserError(f"{name} has no transparency, so it is not a cut-out.")
        return transparent
    if items[0] in _WORDS:
        return transparent | ~_drawn(picture, items[0], transparent, name)
    values, are_colours = pictures.stored_values(picture)
    matched = np.zeros(values.shape, bool)
    for item in items:
        if not (span := _SPAN.fullmatch(item)):
            matched |= np.all(np.asarray(picture.convert("RGB")) == ImageColor.getrgb(item), axis=-1)
        elif are_colours:
            raise UserError(f"{name} is in colour, so give its background as white, black or #rrggbb, not {item}.")
        else:
            matched |= (int(span[1]) <= values) & (values <= int(span[2] or span[1]))
    if not are_colours and not matched.any() and values.min() < values.max() > 255:
        raise UserError(f"{name} has values up to {values.max()}, and none is {','.join(items)}. Try white or black.")
    return matched | transparent


def _drawn(picture: Image.Image, paper: str, transparent: np.ndarray, name: str) -> Bool[np.ndarray, "H W"]:
    """What is not of the paper's colour."""
    if paper == "black" or not pictures.is_label_map(picture):
        with contextlib.suppress(guessing.Ambiguous):
            if (marked := guessing.marked_objects(picture, name)) is not None:
                return marked
    ink = np.where(transparent, 0, _ink(picture, paper))
    darkest, brightest = int(ink.min()), int(ink.max())
    full = 255 if brightest <= 255 else brightest
    noise = guessing.NOISE * full // 255
    if darkest == brightest:
        return ink > (full // 2 if brightest > 1 else 0)
    has_labels = not pictures.is_lossy(picture) and guessing.flat_shades(ink) > _LABELS_SHARE
    has_small_ids = brightest <= (guessing.NOISE if paper == "black" else 1)  # On white, such ink is the paper's grain.
    if has_small_ids or has_labels:
        return ink > darkest
    # Soft edges, JPEG noise or a scan. Colours may be pale, so only a single tone is cut at its half.
    paper_level = np.median(ink[ink <= (darkest + brightest) / 2])
    marks = ink[ink > paper_level + noise]
    if not marks.size:
        return np.zeros(ink.shape, bool)
    is_one_tone = guessing.brightness(picture) is not None and not _has_pale_regions(ink, paper_level + noise, noise)
    return ink > ((paper_level + np.percentile(marks, _FULL_INK)) / 2 if is_one_tone else paper_level + noise)


def _has_pale_regions(ink: np.ndarray, faintest: float, noise: int) -> bool:
    """Whether cutting at half the strongest ink would lose more than soft edges, which are never level."""
    if min(ink.shape) < 5:
        return False
    around = np.stack([ink[2:-2, 2:-2], ink[:-4, 2:-2], ink[4:, 2:-2], ink[2:-2, :-4], ink[2:-2, 4:]])
    lowest, highest = around.min(axis=0), around.max(axis=0)
    return bool(np.any((lowest > faintest) & (highest <= ink.max() / 2) & (highest - lowest < noise / 4)))


def _ink(picture: Image.Image, paper: str) -> np.ndarray:
    """How far each pixel is from the paper's colour, in its furthest channel."""
    channels = np.asarray(picture)[..., None] if picture.mode.startswith("I") else np.asarray(picture.convert("RGB"))
    if paper == "black":
        return channels.max(axis=-1)
    brightest = channels.max()
    white = brightest if brightest == 1 or brightest > 255 else np.uint8(255)
    return white - channels.min(axis=-1)
