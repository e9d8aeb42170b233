"""Carries a small painting over to a region of a photo of any size.

Each of the photo's common hues becomes the colour that the painting has where the photo has that hue, and each pixel
stays as much lighter or darker as it was. That is a table of colours, so it keeps every detail. What the table
cannot explain of the painting, such as its own petals, is then added in part.
"""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float, UInt8
from PIL import Image, ImageChops, ImageFilter

type Colours = Float[np.ndarray, "N 3"]
type Paint = Callable[[UInt8[np.ndarray, "S S"]], UInt8[np.ndarray, "S S 3"]]

_MARGIN = 0.1  # Around the region, as a share of its longer side. The model is used to such a frame.
_WIDEST_EDGE = 3  # In pixels, over which the new region fades into the photo.
_TABLE_SIDE = 13
_SAMPLES = 1_000  # Of the pixels from which the table is worked out.
_HUE_REACH = 0.12  # Hues about this near share a new colour.
_RARE_HUE = 0.08  # Beside the commonest. A rarer one, such as a flower's centre or a stray leaf, mostly stays.
_USUAL_REACH = 0.15  # Colours this far from the painting's usual one count half, or its shadows would dull them all.
_CONTRAST = (0.85, 1.2)  # The least and the most by which the photo's shading is scaled, to be like the painting's.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def repaint(
    photo: Image.Image,
    ids: UInt8[np.ndarray, "H W"],
    region: Bool[np.ndarray, "H W"],
    paint: Paint,
    size: int,
    keep: float,
) -> UInt8[np.ndarray, "H W 3"]:
    """`paint` gets the `ids` around the region, at its `size`. With `keep` at 0, only finer details are the photo's."""
    mask = Image.fromarray(region).convert("L")
    box = _frame(mask)
    part, mask = photo.crop(box), mask.crop(box)
    painting = paint(np.asarray(Image.fromarray(ids).crop(box).resize((size, size), Image.Resampling.NEAREST)))
    small = part.resize((size, size), Image.Resampling.BICUBIC, reducing_gap=3)
    cover = np.asarray(mask.resize((size, size), Image.Resampling.BOX))
    inside = cover >= cover.max()

    table = _colour_table(np.asarray(small)[inside], painting[inside], keep)
    redrawn = part.filter(table)
    if keep < 1:
        unexplained = (1 - keep) * (painting - np.asarray(small.filter(table), np.float32)) * (cover[..., None] / 255)
        parts = math.ceil(2 * (1 - keep))  # A byte holds differences of up to half the range.
        addend = Image.fromarray(np.uint8(np.rint(128 + unexplained / parts).clip(0, 255)))
        addend = addend.filter(ImageFilter.GaussianBlur(keep**2 * size / 16))  # Faint petals would be ghosts.
        addend = addend.resize(part.size, Image.Resampling.BICUBIC)
        for _ in range(parts):
            redrawn = ImageChops.add(redrawn, addend, offset=-128)
    result = photo.copy()
    result.paste(redrawn, box, _feathered(mask))
    return np.array(result)


def _frame(mask: Image.Image) -> tuple[int, int, int, int]:
    left, top, right, bottom = mask.getbbox() or (0, 0, *mask.size)
    margin = max(math.ceil(_MARGIN * max(right - left, bottom - top)), _WIDEST_EDGE)
    return (
        max(left - margin, 0),
        max(top - margin, 0),
        min(right + margin, mask.width),
        min(bottom + margin, mask.height),
    )


def _feathered(mask: Image.Image) -> Image.Image:
    """Whole within the region. It fades outside, where the old colour has bled into its neighbours."""
    blurred = mask.filter(ImageFilter.BoxBlur(min(0.5 + max(mask.size) / 600, _WIDEST_EDGE)))
    return ImageChops.lighter(mask, ImageChops.add(blurred, blurred))


def _colour_table(
    photo: UInt8[np.ndarray, "N 3"], painting: UInt8[np.ndarray, "N 3"], keep: float
) -> ImageFilter.Color3DLUT:
    chosen = np.random.default_rng(0).permutation(len(photo))[:_SAMPLES]
    old, new = photo[chosen] / np.float32(255), painting[chosen] / np.float32(255)
    levels = np.linspace(0, 1, _TABLE_SIDE, dtype=np.float32)
    colours = np.stack(np.meshgrid(levels, levels, levels, indexing="ij")[::-1], axis=-1).reshape(-1, 3)  # Red first.

    distances = np.abs(_hues(colours)[:, None] - _hues(old)) / _HUE_REACH
    weights = np.exp((distances.min(axis=1, keepdims=True) ** 2 - distances**2) / 2)
    weights /= 1 + np.sum((new - np.median(new, axis=0)) ** 2, axis=1) / _USUAL_REACH**2
    lighter = (colours - np.median(old, axis=0)) @ _LUMA
    redrawn = weights @ new / weights.sum(axis=1, keepdims=True) + lighter[:, None] * _shading(old, new)
    commonness = np.exp(-(distances**2) / 2).sum(axis=1, keepdims=True)
    own = keep / (1 + (commonness / commonness.max() / _RARE_HUE) ** 4)
    return ImageFilter.Color3DLUT(_TABLE_SIDE, (redrawn + own * (colours - redrawn)).clip(0, 1))


def _hues(colours: Colours) -> np.ndarray:
    """Points in the complex plane, which light and shade hardly move."""
    return colours @ np.exp(2j * np.pi / 3 * np.arange(3)).astype(np.complex64) / (colours.max(axis=1) + 0.15)


def _shading(old: Colours, new: Colours) -> Float[np.ndarray, " 3"]:
    """How each channel is to change with the photo's lightness: as it does with the painting's own."""
    lightness, prior = (new - new.mean(axis=0)) @ _LUMA, 1e-3
    slopes = (lightness @ new / len(new) + prior) / (lightness.var() + prior)
    return slopes * np.clip(lightness.std() / ((old @ _LUMA).std() + prior), *_CONTRAST)
