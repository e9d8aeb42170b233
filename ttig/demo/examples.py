"""Masks and captions to start from. A model holds no captions, so they are matched to its vocabulary."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ttig.demo import canvas
from ttig.sampling.model import Model
from ttig.text.vocabulary import Fate

# A shape, a caption and its edit: of the toy world, then of COCO, then of flowers.
_CANDIDATES = (
    ("ball", "a red ball on the grass", "a blue ball on the grass"),
    ("kite", "a striped yellow kite at night", "a plain purple kite at night"),
    ("pair", "two white boxes on the water", "two striped orange boxes on the water"),
    ("person", "a man riding a wave on a surfboard", "a woman riding a wave on a surfboard"),
    ("box", "a red bus on a city street", "a yellow bus on a city street"),
    ("ball", "a pizza on a table", "a cake on a table"),
    ("flower", "this flower has yellow petals and a dark center", "this flower has red petals and a dark center"),
    ("ball", "a flower with many thin purple petals", "a flower with many thin white petals"),
)
_SHOWN = 3


class Example(NamedTuple):
    strokes: canvas.Strokes
    caption: str
    edited: str


def choose(model: Model) -> list[Example]:
    """Those whose words the model knows, or else some single words of its own. There is at least one."""
    known = [row for row in _CANDIDATES if all(word in model.vocabulary for word in " ".join(row[1:]).split())]
    if not known:
        words = [word for word in model.vocabulary.words[:1_000] if model.read_caption(word).having(Fate.KEPT)]
        known = [("ball", words[len(words) // 2], words[-1])] if words else [("ball", "", "")]
    return [Example(_draw(shape), caption, edited) for shape, caption, edited in known[:_SHOWN]]


def _draw(shape: str) -> canvas.Strokes:
    picture = Image.new("L", (canvas.SIDE, canvas.SIDE))
    pen = ImageDraw.Draw(picture)

    def at(*percentages: float) -> list[float]:
        return [canvas.SIDE * value / 100 for value in percentages]

    if shape == "ball":
        pen.ellipse(at(22, 25, 78, 81), 1)
    elif shape == "box":
        pen.rectangle(at(15, 32, 85, 74), 1)
    elif shape == "kite":
        pen.polygon(at(50, 12, 78, 40, 50, 90, 22, 40), 1)
    elif shape == "flower":
        angles = np.linspace(0, 2 * np.pi, 200)
        outline = (26 + 16 * np.abs(np.cos(2.5 * angles))) * np.exp(1j * angles) + (50 + 50j)
        pen.polygon(at(*np.column_stack([outline.real, outline.imag]).ravel()), 1)
    elif shape == "pair":
        pen.rectangle(at(10, 45, 42, 80), 1)
        pen.rectangle(at(55, 20, 88, 55), 2)
    else:
        pen.ellipse(at(43, 12, 57, 28), 1)
        pen.polygon(at(36, 30, 64, 30, 70, 56, 60, 54, 63, 90, 53, 90, 50, 62, 47, 90, 37, 90, 40, 54, 30, 56), 1)
    return np.asarray(picture)
