import dataclasses

import numpy as np
import pytest

from ttig.data.sources import toy
from ttig.evaluation import toy_scores

SCENES = toy_scores.unseen_scenes()


def render(scenes):
    return np.stack([scene.render() for scene in scenes])


def test_real_scenes_get_full_marks():
    scores = toy_scores.score(render, SCENES)
    assert (scores.colour, scores.background, scores.leak, scores.empty_mask) == (1, 1, 0, 0)
    assert scores.mask_iou >= 0.97
    assert scores.pattern >= 0.99


def test_shuffled_captions_get_chance():
    def paint(scenes):
        others = [*scenes[1:], scenes[0]]
        return render(dataclasses.replace(o, objects=s.objects) for s, o in zip(scenes, others, strict=True))

    scores = toy_scores.score(paint, SCENES)
    assert scores.colour == pytest.approx(1 / len(toy.COLOURS), abs=0.06)
    assert scores.background == pytest.approx(1 / len(toy.GROUNDS), abs=0.07)


def test_a_painter_that_ignores_the_mask_is_caught():
    scores = toy_scores.score(lambda ss: render(dataclasses.replace(s, objects=SCENES[1].objects) for s in ss), SCENES)
    assert scores.mask_iou < 0.2
    assert scores.leak > 0.3
    assert scores.empty_mask == pytest.approx(SCENES[1].objects.mean())
