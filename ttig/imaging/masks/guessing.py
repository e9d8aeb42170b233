"""Finds a mask's objects when nobody has named its background, and asks when two readings are plausible."""

import numpy as np
from jaxtyping import Bool
from PIL import Image

from ttig.errors import UserError
from ttig.imaging.masks import pictures

NOISE = 48  # How far JPEG compression may move a channel, out of 255.

_PAPER_BORDER = 0.6  # With more of its border white, a mask may be a drawing. Of 7,568 flowers' masks, 11 have.
_CLOSE_UP_BORDER = 0.9  # None has more than this.
_STRAY_MARGIN = 0.1  # The share of a picture that whole transparent rows and columns may take by accident.
_STRAY_THIN_SHARE = 0.5  # And the share that thin lines may. With more, it is a pattern.
_SAMPLED_PIXELS = 10_000  # Enough to find a paint's colour.
_OTHER_HUES = 0.05  # The share of the lit pixels that JPEG's fringes may turn to another hue.
_FLAT_SHARE = 0.25  # The least of a mask, or of one label's pixels, that is level.
_LABELLED_SHADES = 0.5  # If this share of a picture's shades fill regions, they are labels.
_SOFT_EDGES = 0.5  # The most of a mask that its blurred edges may cover.
_NEARLY_ALL = 0.9
_SOME = 0.01  # More than a few stray pixels.
_PAPER_SHARES = (0.3, 0.999)  # Paper covers much of its rectangle, and leaves room for a drawing.


class Ambiguous(UserError):
    """A mask that can be read in several ways. Its message says what is in doubt, and which option settles it."""

    def __init__(self, doubt: str, advice: str, option: str = "background") -> None:
        """In `advice`, {flag} and {argument} stand for the option's names in a command and in Python."""
        super().__init__(f"{doubt} {advice.format(flag=f'--{option}', argument=option.replace('-', '_'))}")
        self.doubt, self._advice = doubt, advice

    def naming(self, option: str) -> "Ambiguous":
        """For a mask whose background has another option."""
        return Ambiguous(self.doubt, self._advice, option)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return UserError, (str(self),)  # Pickle would call the constructor with the message alone.


def marked_objects(picture: Image.Image, name: str) -> Bool[np.ndarray, "H W"] | None:
    """The objects of a label map or a cut-out, which say what they are. None for any other picture."""
    if pictures.is_label_map(picture):
        ids = np.asarray(picture)
        return (ids != 0) & (ids != pictures.IGNORE_ID)
    if (opaque := opaque_parts(picture)).all():
        return None
    if _is_stray(~opaque) or _has_its_own_paper(picture, opaque):
        raise Ambiguous(
            f"{name} is partly transparent, but may not be a cut-out, so it is ambiguous which parts are objects.",
            "Say whether its background is transparent, white or black, with {flag} (in Python, {argument}=).",
        )
    return opaque


def opaque_parts(picture: Image.Image) -> Bool[np.ndarray, "H W"]:
    """Painting tools export translucent strokes, so opaque is relative to the strongest."""
    if not picture.has_transparency_data:
        return np.ones(picture.size[::-1], bool)
    if picture.mode.startswith("I"):
        return np.asarray(picture) != picture.info["transparency"]
    alpha = np.asarray(picture.convert("RGBA").getchannel("A"))
    return alpha > alpha.max() // 2


def bright_objects(picture: Image.Image, name: str) -> Bool[np.ndarray, "H W"]:
    grey = brightness(picture)
    objects = None if grey is None else bright_parts(grey)
    # Grey label maps use 255 for "ignore", so beside one class id it need not be white.
    if grey is None or objects is None or (grey.min() > 0 and np.unique(grey)[1:].tolist() == [pictures.IGNORE_ID]):
        stored, are_colours = pictures.stored_values(picture)
        values, counts = np.unique(stored, return_counts=True)
        commonest = [f"#{value:06x}" if are_colours else str(value) for value in values[np.argsort(-counts)][:6]]
        raise Ambiguous(
            f"{name} is not black and white, so it is ambiguous which parts are objects. Its commonest values, of "
            f"{len(values):,}, are {', '.join(commonest)}.",
            "Name the background with {flag} (in Python, {argument}=): white, black, or a list of its values, "
            f"such as '{commonest[0]}'.",
        )
    return objects


def require_no_paper(picture: Image.Image, bright: Bool[np.ndarray, "H W"], name: str, close_ups: bool) -> None:
    """Paper surrounds a drawing. An object is mostly in the middle, even where it reaches the border."""
    border = np.concatenate([bright[0], bright[-1], bright[:, 0], bright[:, -1]]).mean()
    surrounds = border > max(bright.mean(), 0.5) or border > (_CLOSE_UP_BORDER if close_ups else _PAPER_BORDER)
    if not surrounds or bright.all():
        return
    values, are_colours = pictures.stored_values(picture)
    if are_colours or values.max() > pictures.MID_GREY:  # A darker value is an id.
        raise Ambiguous(
            f"{name} is bright along {border:.0%} of its border, so it is ambiguous which is the background.",
            'For a dark drawing on white paper, add {flag} white (in Python, {argument}="white"). If the bright '
            "parts are the objects, add {flag} black.",
        )


def brightness(picture: Image.Image) -> np.ndarray | None:
    """One number per pixel, if the picture is grey or is a single colour on black."""
    if picture.mode == "L" or picture.mode.startswith("I"):
        return np.asarray(picture)
    rgb = picture.convert("RGB")
    pixels = np.asarray(rgb)
    red, green, blue = np.moveaxis(pixels, -1, 0)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return red
    lit = pixels[np.maximum(np.maximum(red, green), blue) > NOISE]
    if not len(lit):
        return None
    sample = lit[:: len(lit) // _SAMPLED_PIXELS + 1].astype(np.float32)
    paint = np.median(sample[sample.sum(axis=1) >= sample.sum(axis=1).max() / 2], axis=0)
    along = paint / (paint @ paint)
    as_paint = np.outer(np.minimum(sample @ along, 1), paint)
    if np.mean(np.abs(sample - as_paint).max(axis=1) > NOISE) > _OTHER_HUES:
        return None
    # A dull photo has one hue too, but no flat parts. A mask's stay exact even in a JPEG.
    if sum(sorted(rgb.convert("L").histogram())[-2:]) < _FLAT_SHARE * red.size:
        return None
    return np.asarray(rgb.convert("L", (*(255 * along).tolist(), 0)))


def bright_parts(grey: np.ndarray) -> Bool[np.ndarray, "H W"] | None:
    """The objects of a two-tone picture, whose edges may be soft. None for a label map or a photo."""
    counts = np.bincount(grey.ravel())
    values = np.flatnonzero(counts)
    white = 255 if values[-1] <= 255 else 65535
    if (len(values) <= 2 and values[0] == 0) or values.tolist() == [1]:
        return grey > 0
    darkest, brightest, noise = values[0], values[-1], NOISE * white // 255
    is_all_dark, is_all_bright = brightest <= white // 2, darkest > white // 2
    is_faint_drawing = is_all_bright and (darkest < white - noise or brightest - darkest > noise // 2)
    if is_all_dark or is_faint_drawing:
        return None
    mid_tones = counts[white // 8 : white - white // 8].sum()
    if len(values) > 2 and (flat_shades(grey) >= _LABELLED_SHADES or mid_tones > _SOFT_EDGES * grey.size):
        return None
    return grey > white // 2


def flat_shades(grey: np.ndarray) -> float:
    """The share of the in-between values that fill regions, as labels do and soft edges do not."""
    counts, inner = np.bincount(grey.ravel()), grey[1:-1, 1:-1]
    neighbours = grey[:-2, 1:-1], grey[2:, 1:-1], grey[1:-1, :-2], grey[1:-1, 2:]
    is_flat = np.logical_and.reduce([inner == neighbour for neighbour in neighbours])
    between = np.flatnonzero(counts)[1:-1]
    fills_regions = np.bincount(inner[is_flat], minlength=len(counts))[between] >= _FLAT_SHARE * counts[between]
    return float(fills_regions.mean()) if len(between) else 1.0


def _is_stray(transparent: Bool[np.ndarray, "H W"]) -> bool:
    """A thin line, a few pixels or a narrow margin, as a slip of the canvas leaves."""
    margins = transparent.all(axis=1, keepdims=True) | transparent.all(axis=0, keepdims=True)
    is_margin = np.array_equal(transparent, margins) and transparent.mean() < _STRAY_MARGIN
    is_thick = (transparent[1:, 1:] & transparent[:-1, 1:] & transparent[1:, :-1] & transparent[:-1, :-1]).any()
    return bool(is_margin or (not is_thick and transparent.mean() < _STRAY_THIN_SHARE))


def _has_its_own_paper(picture: Image.Image, opaque: Bool[np.ndarray, "H W"]) -> bool:
    """Whether the opaque parts are black and white, or are a rectangle of either with a drawing on it."""
    paint = np.asarray(picture.convert("RGBA"))[opaque][:, :3]
    if not len(paint):
        return False
    black, white = np.mean(paint.max(axis=1) < NOISE), np.mean(paint.min(axis=1) > 255 - NOISE)
    is_rectangle = len(paint) > _NEARLY_ALL * opaque.any(axis=0).sum() * opaque.any(axis=1).sum()
    is_black_and_white = min(black, white) > _SOME and black + white > _NEARLY_ALL
    least, most = _PAPER_SHARES
    return bool(is_black_and_white or (is_rectangle and least < max(black, white) < most))
