"""Scores pictures of the toy world from their pixels alone, so that no trained network can be fooled."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, UInt8

from ttig.data.sources import toy

Pictures = UInt8[np.ndarray, "B H W 3"]

_NAMES = np.array([*toy.COLOURS, *toy.GROUNDS])
# Two tones for each name: a colour's dark stripe and itself, or a ground's darkest and lightest.
_TONES = np.array(
    [tone for rgb in toy.COLOURS.values() for tone in (np.multiply(rgb, toy.STRIPE_SHADE), rgb)]
    + [tone for ground in toy.GROUNDS.values() for tone in (ground.dark, ground.light)],
    np.float32,
)


class Scores(NamedTuple):
    colour: float  # The share of scenes whose commonest name inside the mask is the caption's colour.
    pattern: float  # The share that have dark stripes if and only if the caption says so.
    background: float  # As for the colour, outside the mask.
    mask_iou: float  # Of the object-coloured pixels and the mask, averaged over scenes.
    leak: float  # When only the colour word changes: the mean change outside the mask over that inside.
    empty_mask: float  # The share of object-coloured pixels when the mask is empty but the caption is not.


def unseen_scenes(count: int = 256) -> list[toy.Scene]:
    """Scenes with objects, from a stream that neither training nor validation draws on."""
    scenes = (toy.scene("test", index) for index in itertools.count())
    return list(itertools.islice((scene for scene in scenes if scene.count), count))


def recoloured(scene: toy.Scene, by: int) -> toy.Scene:
    """The scene in another colour. Consecutive values of `by` go through all the others."""
    others = [colour for colour in toy.COLOURS if colour != scene.colour]
    return dataclasses.replace(scene, colour=others[by % len(others)])


def emptied(scene: toy.Scene) -> toy.Scene:
    """The scene with an empty mask and its caption unchanged."""
    return dataclasses.replace(scene, objects=np.zeros_like(scene.objects))


def score(paint: Callable[[Sequence[toy.Scene]], Pictures], scenes: Sequence[toy.Scene]) -> Scores:
    """`paint` makes a picture of each scene, and must use the same noise for the same position."""
    pictures, objects = paint(scenes), np.stack([scene.objects for scene in scenes])
    tones = _nearest_tones(pictures)
    found = _is_object(tones)
    edited = paint([recoloured(scene, index) for index, scene in enumerate(scenes)])
    change = np.abs(edited.astype(np.int16) - pictures).mean(axis=-1)
    striped = np.mean(found & (tones % 2 == 0), axis=(1, 2), where=objects) > 0.2
    return Scores(
        colour=float(np.mean(_commonest(tones, objects) == [scene.colour for scene in scenes])),
        pattern=float(np.mean(striped == [scene.striped for scene in scenes])),
        background=float(np.mean(_commonest(tones, ~objects) == [scene.ground for scene in scenes])),
        mask_iou=float(np.mean(np.sum(found & objects, axis=(1, 2)) / np.sum(found | objects, axis=(1, 2)))),
        leak=float(change[~objects].mean() / max(change[objects].mean(), 1e-9)),
        empty_mask=float(_is_object(_nearest_tones(paint([emptied(scene) for scene in scenes]))).mean()),
    )


def commonest_names(pictures: Pictures, regions: Bool[np.ndarray, "B H W"]) -> np.ndarray:
    """The colour or ground that most of each region shows."""
    return _commonest(_nearest_tones(pictures), regions)


def _nearest_tones(pictures: Pictures) -> np.ndarray:
    return np.argmin(np.square(_TONES).sum(axis=1) - 2 * pictures.astype(np.float32) @ _TONES.T, axis=-1)


def _is_object(tones: np.ndarray) -> np.ndarray:
    return tones // 2 < len(toy.COLOURS)


def _commonest(tones: np.ndarray, regions: np.ndarray) -> np.ndarray:
    return _NAMES[[np.bincount(t[region] // 2).argmax() for t, region in zip(tones, regions, strict=True)]]
