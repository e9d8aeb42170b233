"""Lays pictures out in a labelled grid."""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageDraw, ImageFont

_LEAST_SIDE = 128
_GAP = 6
_FONT_SIZE = 12
_LINE_HEIGHT = 15
_CHARACTER_WIDTH = 6.1


class Cell(NamedTuple):
    pixels: np.ndarray  # An RGB picture, or a map of class ids.
    label: str = ""


def draw(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> UInt8[np.ndarray, "H W 3"]:
    """Draws each cell at one size, with its label below it, under the column headings."""
    side = max(_LEAST_SIDE, *(len(cell.pixels) for row in rows for cell in row))
    labels = [[textwrap.wrap(cell.label, int(side / _CHARACTER_WIDTH), max_lines=4) for cell in row] for row in rows]
    heights = [side + _LINE_HEIGHT * max(map(len, row)) + _GAP for row in labels]
    top = 2 * _GAP + _LINE_HEIGHT
    sheet = Image.new("RGB", (_GAP + len(headings) * (side + _GAP), top + sum(heights)), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(_FONT_SIZE)
    lefts = range(_GAP, sheet.width, side + _GAP)
    for left, heading in zip(lefts, headings, strict=True):
        pen.text((left, _GAP), heading, "black", font)
    for row, row_labels, height in zip(rows, labels, heights, strict=True):
        for left, cell, lines in zip(lefts, row, row_labels, strict=False):
            picture = Image.fromarray(cell.pixels if cell.pixels.ndim == 3 else _paint(cell.pixels))
            sheet.paste(picture.resize((side, side), Image.Resampling.NEAREST), (left, top))
            for number, line in enumerate(lines):
                pen.text((left, top + side + number * _LINE_HEIGHT), line, "dimgray", font)
        top += height
    return np.asarray(sheet)


def of_seeds(pictures: UInt8[np.ndarray, "N H H 3"], seeds: Sequence[int]) -> UInt8[np.ndarray, "_ _ 3"]:
    """About twice as wide as it is high."""
    cells = [Cell(picture, f"seed {seed}") for picture, seed in zip(pictures, seeds, strict=True)]
    across = min(math.ceil(math.sqrt(2 * len(cells))), len(cells))
    return draw([""] * across, [cells[start : start + across] for start in range(0, len(cells), across)])


def _paint(segmentation: np.ndarray) -> UInt8[np.ndarray, "H W 3"]:
    """Black for the background, white for id 1, and a light colour of its own for each other id."""
    palette = np.random.default_rng(0).integers(96, 256, (256, 3), dtype=np.uint8)
    palette[0], palette[1] = 0, 255
    return palette[segmentation.astype(np.uint8)]
