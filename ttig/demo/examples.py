"""Masks and captions to start from. A model holds no captions, so they are matched to its vocabulary."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ttig.demo import canvas
from ttig.sampling.model import Model
from ttig.text.vocabulary import Fate

# Each has a shape, a caption and its edit.
_COCO = (
    ("person", "a man riding a wave on a surfboard", "a woman riding a wave on a surfboard"),
    ("box", "a red bus on a city street", "a yellow bus on a city street"),
    ("ball", "a pizza on a table", "a cake on a table"),
)
_TOY = (
    ("ball", "a red ball on the grass", "a blue ball on the grass"),
    ("kite", "a striped yellow kite at night", "a plain purple kite at night"),
    ("pair", "two white boxes on the water", "two striped orange boxes on the water"),
)
_FLOWERS = (
    ("flower", "a flower with pink petals and a yellow center", "a flower with white petals and a yellow center"),
    ("daisy", "long yellow petals around a dark brown center", "long orange petals around a dark brown center"),
    ("ball", "a rose with layers of red petals", "a rose with layers of white petals"),
    ("flowers", "purple flowers with white centers", "yellow flowers with orange centers"),
)
_WORLDS = (_COCO, _TOY, _FLOWERS)


class Example(NamedTuple):
    strokes: canvas.Strokes
    caption: str
    edited: str


def choose(model: Model) -> list[Example]:
    """Of the world whose captions the model knows best, or else some single words of its own. There is at least one."""

    def is_known(row: tuple[str, str, str]) -> bool:
        return all(word in model.vocabulary for word in " ".join(row[1:]).split())

    known = list(filter(is_known, max(_WORLDS, key=lambda rows: np.mean(list(map(is_known, rows))))))
    if not known:
        words = [word for word in model.vocabulary.words[:1_000] if model.read_caption(word).having(Fate.KEPT)]
        known = [("ball", words[len(words) // 2], words[-1])] if words else [("ball", "", "")]
    return [Example(draw(shape, max(canvas.SIDE, model.size)), caption, edited) for shape, caption, edited in known]


def draw(shape: str, side: int) -> canvas.Strokes:
    picture = Image.new("L", (side, side))
    pen = ImageDraw.Draw(picture)

    def at(*percentages: float) -> list[float]:
        return [side * value / 100 for value in percentages]

    def flower(centre: complex, heart: float, petal: float, petals: int, brush: int = 1) -> None:
        angles = np.linspace(0, 2 * np.pi, 400)
        outline = centre + (heart + petal * np.abs(np.cos(petals * angles / 2))) * np.exp(1j * angles)
        pen.polygon(at(*np.column_stack([outline.real, outline.imag]).ravel()), brush)

    if shape == "ball":
        pen.ellipse(at(22, 25, 78, 81), 1)
    elif shape == "box":
        pen.rectangle(at(15, 32, 85, 74), 1)
    elif shape == "kite":
        pen.polygon(at(50, 12, 78, 40, 50, 90, 22, 40), 1)
    elif shape == "flower":
        flower(50 + 50j, heart=26, petal=16, petals=5)
    elif shape == "daisy":
        flower(50 + 50j, heart=32, petal=12, petals=14)
    elif shape == "flowers":
        flower(30 + 34j, heart=17, petal=9, petals=5)
        flower(69 + 67j, heart=18, petal=9, petals=6, brush=2)
    elif shape == "pair":
        pen.rectangle(at(10, 45, 42, 80), 1)
        pen.rectangle(at(55, 20, 88, 55), 2)
    else:
        pen.ellipse(at(43, 12, 57, 28), 1)
        pen.polygon(at(36, 30, 64, 30, 70, 56, 60, 54, 63, 90, 53, 90, 50, 62, 47, 90, 37, 90, 40, 54, 30, 56), 1)
    return np.asarray(picture)
