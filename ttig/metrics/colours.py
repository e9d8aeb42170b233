"""Names the colour of a picture's objects, by fixed rules of hue, saturation and value."""

import numpy as np
from jaxtyping import Bool, UInt8
from PIL import Image

from ttig.text.edits import COLOURS

# Each colour's hues, in degrees, end where the next one's begin.
_HUES = {15: "red", 42: "orange", 70: "yellow", 170: "green", 250: "blue", 310: "purple", 345: "pink", 360: "red"}
_LEAST_SATURATION = 0.2  # Below this, a pixel is white, grey or black.
_BLACK, _DIM = 0.2, 0.5  # Values. A dim white is grey, which has no name here, and a dim orange is brown.
_PALE = 0.55  # A saturation. A paler red is pink.


def commonest(picture: UInt8[np.ndarray, "H W 3"], objects: Bool[np.ndarray, "H W"]) -> str | None:
    """None if there are no objects, or they are all grey."""
    hue, saturation, value = np.asarray(Image.fromarray(picture).convert("HSV"))[objects].T / 255
    by_hue = np.array([COLOURS.index(name) for name in _HUES.values()])[np.searchsorted(list(_HUES), 360 * hue)]
    is_neutral, grey = saturation < _LEAST_SATURATION, len(COLOURS)
    rules = [
        (value < _BLACK, COLOURS.index("black")),
        (is_neutral & (value < _DIM), grey),
        (is_neutral, COLOURS.index("white")),
        ((by_hue == COLOURS.index("orange")) & (value < _DIM), COLOURS.index("brown")),
        ((by_hue == COLOURS.index("red")) & (saturation < _PALE), COLOURS.index("pink")),
    ]
    named = np.select([holds for holds, _ in rules], [name for _, name in rules], by_hue)
    votes = np.bincount(named, minlength=grey)[:grey]
    return COLOURS[votes.argmax()] if votes.any() else None
