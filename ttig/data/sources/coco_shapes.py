"""Turns a COCO segmentation, in any of its spellings, into run lengths.

pycocotools trusts its input, so this checks it.
"""

from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from ttig.errors import UserError

_FARTHEST = 10  # In sides of the photo. pycocotools takes time and memory for the whole length of an edge.


def run_lengths(shape: Any, width: int, height: int) -> dict[str, Any]:
    """Compressed RLE. A fault's message says what is wrong with the shape, and names no photo."""
    parts = shape if isinstance(shape, list) else [shape]
    if not shape or all(part == [] for part in parts):
        raise UserError("it is missing, and a box is not enough")
    if all(isinstance(part, dict) and "counts" in part for part in parts):
        return coco_mask.merge([_checked_runs(part, width, height) for part in parts])
    # Official COCO and labelling tools leave a few polygons of under three points, which add nothing.
    polygons = [polygon for polygon in _polygons(parts) if len(polygon) >= 6]
    if not polygons:
        return coco_mask.frPyObjects({"size": [height, width], "counts": [width * height]}, height, width)
    farthest = np.abs(np.concatenate(polygons)).max()
    if not farthest <= _FARTHEST * max(width, height) or any(len(polygon) % 2 for polygon in polygons):
        raise UserError("a polygon is not a list of x, y pairs near the photo")
    if farthest <= 1:
        raise UserError("its points lie between 0 and 1, and they must be in pixels")
    return coco_mask.merge(coco_mask.frPyObjects([polygon.tolist() for polygon in polygons], height, width))


def _polygons(parts: list[Any]) -> list[np.ndarray]:
    """One polygon or several, each of numbers, of [x, y] pairs or of {"x", "y"} points."""
    is_single = all(_is_point(part) for part in parts) or not any(isinstance(part, list) for part in parts)
    polygons = []
    for polygon in [parts] if is_single else parts:
        try:
            points = [[each["x"], each["y"]] if isinstance(each, dict) else each for each in polygon]
            numbers = np.array(points, float)
        except (KeyError, TypeError, ValueError, OverflowError):
            numbers = None
        if not isinstance(polygon, list) or numbers is None or numbers.shape[1:] not in ((), (2,)):
            raise UserError("it is neither polygons of x, y pairs nor run lengths")
        polygons.append(numbers.ravel())
    return polygons


def _is_point(part: Any) -> bool:
    return isinstance(part, list) and len(part) == 2 and not any(isinstance(each, list | dict) for each in part)


def _checked_runs(runs: dict[str, Any], width: int, height: int) -> dict[str, Any]:
    if runs.get("size") != [height, width]:
        raise UserError(f"its size is {runs.get('size')}, not [{height}, {width}]")
    counts = _decompress(runs["counts"]) if isinstance(runs["counts"], str) else runs["counts"]
    are_lengths = isinstance(counts, list) and all(isinstance(n, int | float) and n >= 0 and n % 1 == 0 for n in counts)
    if not are_lengths or sum(counts) != width * height:
        raise UserError("its run lengths do not add up to the photo")
    return coco_mask.frPyObjects({"size": [height, width], "counts": list(map(int, counts))}, height, width)


def _decompress(text: str) -> list[int]:
    """The run lengths in COCO's string form. pycocotools offers no way to check them before it uses them.

    Each character, from "0", holds five bits of a signed number, lowest first, and a flag that more follow.
    From the fourth on, a number is the difference from the run two places back.
    """
    counts: list[int] = []
    value = shift = 0
    for code in map(ord, text):
        more, bits = divmod(code - ord("0"), 32)
        value, shift = value | bits << shift, shift + 5
        if not more:
            signed = value - (bits >> 4 << shift)
            counts.append(signed + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
