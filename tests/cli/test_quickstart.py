"""A GAN that runs may have learned nothing, so this trains one for real."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import ttig
from benchmarks import editing
from ttig.data.sources import toy
from ttig.evaluation import toy_scores

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("quickstart")]


def test_it_obeys_mask_and_caption(quickstart):
    assert {"data", "encoders", "run", "model", "samples.png"} <= {file.name for file in quickstart.iterdir()}
    scores = json.loads((quickstart / "scores.json").read_text())
    assert min(scores["colour"], scores["pattern"], scores["background"]) >= 0.99
    assert scores["mask_iou"] >= 0.94
    assert scores["leak"] <= 0.08
    assert scores["empty_mask"] <= 0.01


def test_it_paints_a_shape_unlike_any_that_it_saw(quickstart):
    letter = Image.new("1", (64, 64))
    ImageDraw.Draw(letter).text((32, 32), "E", 1, ImageFont.load_default(56), anchor="mm", stroke_width=3)
    image = ttig.load(quickstart / "model").generate(letter, "a red ball on the grass")
    red = image[..., 0] > image[..., 1]
    assert np.sum(red & letter) / np.sum(red | letter) > 0.85
    np.testing.assert_allclose(np.median(image[np.asarray(letter)], axis=0), toy.COLOURS["red"], atol=40)


def test_edits_stay_in_their_region_and_each_part_gets_its_colour(quickstart):
    model, scenes = ttig.load(quickstart / "model"), toy_scores.unseen_scenes()
    scores = editing.score_edits(model, scenes) | editing.score_parts(model, scenes)
    assert scores["change_outside"] < min(1, scores["change_outside_by_resampling"] / 10)
    assert scores["new_colour"] >= 0.98
    assert scores["seam"] == pytest.approx(1, abs=0.1)
    assert scores["both_colours"] >= 0.95
    assert scores["setting"] >= 0.95
