"""What the quickstart shows of a toy model: its scores, and a sheet of edits."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ttig.data.sources import toy
from ttig.evaluation import toy_scores
from ttig.imaging import sheets
from ttig.sampling.model import Model


def scores(model: Model) -> toy_scores.Scores:
    return toy_scores.score(lambda scenes: _paint(model, scenes), toy_scores.unseen_scenes())


def sheet(model: Model) -> np.ndarray:
    """One unseen scene of each colour in a row. Within a row, the noise stays the same."""
    grounds, unseen = list(toy.GROUNDS), toy_scores.unseen_scenes()
    scenes = [
        dataclasses.replace(scene, colour=colour, ground=grounds[row % 4], striped=row % 3 == 2)
        for row, (colour, scene) in enumerate(zip(toy.COLOURS, unseen, strict=False))
    ]
    columns = {
        "result": scenes,
        "colour word edited": [toy_scores.recoloured(scene, row + 1) for row, scene in enumerate(scenes)],
        "background edited": [dataclasses.replace(s, ground=grounds[grounds.index(s.ground) - 1]) for s in scenes],
        "empty mask": [toy_scores.emptied(scene) for scene in scenes],
    }
    cells = [[sheets.Cell(scene.objects) for scene in scenes]]
    for column in columns.values():
        cells.append([sheets.Cell(p, scene.caption) for p, scene in zip(_paint(model, column), column, strict=True)])
    return sheets.draw(["mask", *columns], list(zip(*cells, strict=True)))


def example_mask() -> np.ndarray:
    """A white disc on black."""
    return np.uint8(255) * (np.hypot(*np.ogrid[-128:128, -128:128]) < 80)


def _paint(model: Model, scenes: Sequence[toy.Scene]) -> toy_scores.Pictures:
    return model.generate([s.objects for s in scenes], [s.caption for s in scenes], seed=range(len(scenes)))
