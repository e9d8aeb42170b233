"""The toy world: coloured shapes on textured ground, with captions from a small grammar."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Bool, UInt8
from PIL import Image, ImageDraw

from ttig.data.source import SPLITS, Pair, Record, Source
from ttig.text.tagging import Tagger

SIZE = 64
NOUNS = ("ball", "box", "kite")
COLOURS = {
    "red": (220, 35, 35),
    "yellow": (245, 225, 40),
    "blue": (35, 70, 235),
    "white": (245, 245, 245),
    "purple": (160, 50, 200),
    "orange": (245, 130, 20),
}
STRIPE_SHADE = 0.6  # The dark stripes' brightness.


@dataclasses.dataclass(frozen=True)
class Ground:
    phrase: str
    dark: tuple[int, int, int]
    light: tuple[int, int, int]
    grain: tuple[int, int]  # Rows and columns of the noise that mixes the two tones.


GROUNDS = {
    "grass": Ground("on the grass", (40, 115, 40), (75, 155, 60), (6, 24)),
    "sand": Ground("on the sand", (185, 155, 110), (210, 185, 135), (20, 20)),
    "water": Ground("on the water", (20, 125, 145), (60, 170, 185), (20, 4)),
    "night": Ground("at night", (8, 8, 24), (35, 35, 65), (6, 6)),
}

_WORDINGS = (
    "{thing} {place}",
    "{thing} {place}",
    "there {be} {thing} {place}",
    "{thing} {be} {place}",
    "{thing} , quite alone {place}",
    "here {be} {thing} , just lying {place}",
    "we can see {thing} {place}",
    "a picture of {thing} {place}",
    "{place} , {thing}",
)
_EMPTY_WORDINGS = ("nothing {place}", "there is nothing {place}", "an empty scene {place}")
_TAGS = {
    "DT": ("a", "an", "the"),
    "CD": ("two",),
    "EX": ("there",),
    "PRP": ("we",),
    "MD": ("can",),
    "RB": ("quite", "alone", "here", "just"),
    "IN": ("on", "at", "of"),
    "VB": ("see",),
    "VBZ": ("is",),
    "VBP": ("are",),
    "VBG": ("lying",),
    "JJ": (*COLOURS, "striped", "plain", "empty"),
    "NN": (*NOUNS, *GROUNDS, "picture", "scene", "nothing"),
    "NNS": ("balls", "boxes", "kites"),
    ",": (",",),
}


@dataclasses.dataclass(frozen=True)
class Scene:
    """Up to two objects of one colour. Change a field to edit the picture and the caption together."""

    objects: Bool[np.ndarray, "SIZE SIZE"]
    count: int
    noun: str
    colour: str
    striped: bool
    ground: str
    wording: str
    says_plain: bool
    texture_seed: int

    @property
    def caption(self) -> str:
        pattern = "striped " if self.striped else "plain " if self.says_plain else ""
        thing = f"{pattern}{self.colour} {self.noun}"
        if self.count == 2:
            thing = f"two {thing}{'es' if self.noun == 'box' else 's'}"
        else:
            thing = f"{'an' if thing[0] in 'aeiou' else 'a'} {thing}"
        be = "are" if self.count == 2 else "is"
        return self.wording.format(thing=thing, place=GROUNDS[self.ground].phrase, be=be).replace(" ,", ",")

    def render(self) -> UInt8[np.ndarray, "SIZE SIZE 3"]:
        ground = GROUNDS[self.ground]
        noise = np.random.default_rng(self.texture_seed).random(ground.grain, dtype=np.float32)
        mix = np.asarray(Image.fromarray(noise).resize((SIZE, SIZE), Image.Resampling.BILINEAR))[..., None]
        background = (1 - mix) * ground.dark + mix * ground.light
        shade = np.where(self.striped & (np.arange(SIZE) // 4 % 2 == 1), STRIPE_SHADE, 1)[:, None, None]
        return np.where(self.objects[..., None], shade * COLOURS[self.colour], background).round().astype(np.uint8)


def scene(stream: str, index: int) -> Scene:
    """Scene `index` of an endless stream. Streams with different names are independent."""
    rng = np.random.default_rng([index, *stream.encode()])
    count = int(rng.choice(3, p=(0.1, 0.6, 0.3)))
    noun = str(rng.choice(NOUNS))
    canvas = Image.new("1", (SIZE, SIZE))
    for _ in range(count):
        _draw_object(ImageDraw.Draw(canvas), noun, rng.uniform(9, 22 if count == 1 else 15), rng)
    # Half of the empty scenes still name an object, out of view, so that the mask has the last word.
    wordings = _EMPTY_WORDINGS if count == 0 and rng.random() < 0.5 else _WORDINGS
    return Scene(
        objects=np.asarray(canvas),
        count=count,
        noun=noun,
        colour=str(rng.choice(list(COLOURS))),
        striped=rng.random() < 0.5,
        ground=str(rng.choice(list(GROUNDS))),
        wording=str(rng.choice(wordings)),
        says_plain=rng.random() < 0.2,
        texture_seed=int(rng.integers(2**31)),
    )


def source(train_scenes: int, val_scenes: int) -> Source:
    def load(drawn: Scene) -> Pair:
        segmentation = drawn.objects * np.uint8(1 + NOUNS.index(drawn.noun))
        return Pair(Image.fromarray(drawn.render()), Image.fromarray(segmentation))

    splits = {}
    for split, count in zip(SPLITS, (train_scenes, val_scenes), strict=True):
        scenes = (scene(split, index) for index in range(count))
        splits[split] = [Record(f"{split}/{i}", [s.caption], functools.partial(load, s)) for i, s in enumerate(scenes)]
    return Source(splits, NOUNS, tagger(), "the toy world", "toy", lossless=True)


def tagger() -> Tagger:
    """Each word of the grammar has one tag. NLTK looks such words up once it has seen them 20 times."""
    return Tagger.train([[(word, tag)] for tag, words in _TAGS.items() for word in words] * 20)


def _draw_object(pen: ImageDraw.ImageDraw, noun: str, radius: float, rng: np.random.Generator) -> None:
    """Half of the objects have their noun's shape. The others are what a person might paint."""
    centre = rng.uniform(8, SIZE - 8, 2)
    shape = noun if rng.random() < 0.5 else rng.choice(["blob", "shard", "stroke", "ring"])
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    circle = np.stack([np.cos(turn), np.sin(turn)], axis=1)
    if shape == "box":
        outline = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * rng.uniform(0.6, 1, 2)
    elif shape == "kite":
        outline = np.array([(0, -1), (0.85, -0.2), (0, 1.3), (-0.85, -0.2)])
    elif shape == "blob":
        bumps = sum(rng.uniform(0, 0.25) * np.cos(k * turn + rng.uniform(0, 2 * np.pi)) for k in (2, 3, 5))
        outline = circle * (1 + np.reshape(bumps, (-1, 1)))
    elif shape == "shard":
        corners = np.roll(circle, rng.integers(48), axis=0)[:: rng.choice([4, 6, 8, 16])]
        outline = corners * rng.uniform(0.6, 1.4, (len(corners), 1))
    elif shape == "stroke":
        outline = circle[rng.choice(np.arange(0, 48, 6), 4, replace=False)] * 1.2
    else:
        outline = circle
    points = [tuple(point) for point in centre + radius * outline]
    if shape in ("stroke", "ring"):
        pen.line(points + points[:2] * (shape == "ring"), fill=1, width=int(rng.integers(4, 10)), joint="curve")
    else:
        pen.polygon(points, fill=1)
