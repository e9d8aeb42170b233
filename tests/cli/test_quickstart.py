"""A GAN that runs may have learned nothing, so this trains one for real."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import ttig
from benchmarks import editing
from ttig.data import toy
from ttig.evaluation import toy_judge

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quickstart")
    subprocess.run([sys.executable, "-m", "ttig", "quickstart", "--workdir", folder], check=True)
    return folder


def test_it_obeys_mask_and_caption(workdir):
    assert {"data", "encoders", "run", "model", "samples.png"} <= {file.name for file in workdir.iterdir()}
    scores = json.loads((workdir / "scores.json").read_text())
    assert min(scores["colour"], scores["pattern"], scores["background"]) >= 0.99
    assert scores["mask_iou"] >= 0.94
    assert scores["leak"] <= 0.08
    assert scores["empty_mask"] <= 0.01


def test_it_paints_a_shape_unlike_any_that_it_saw(workdir):
    letter = Image.new("1", (64, 64))
    ImageDraw.Draw(letter).text((32, 32), "E", 1, ImageFont.load_default(56), anchor="mm", stroke_width=3)
    image = ttig.load(workdir / "model").generate(letter, "a red ball on the grass")
    red = image[..., 0] > image[..., 1]
    assert np.sum(red & letter) / np.sum(red | letter) > 0.85
    np.testing.assert_allclose(np.median(image[np.asarray(letter)], axis=0), toy.COLOURS["red"], atol=40)


def test_edits_stay_in_their_region_and_each_part_gets_its_colour(workdir):
    model, scenes = ttig.load(workdir / "model"), toy_judge.unseen_scenes()
    scores = editing.score_edits(model, scenes) | editing.score_parts(model, scenes)
    assert scores["change_outside"] < min(1, scores["change_outside_by_resampling"] / 10)
    assert scores["new_colour"] >= 0.98
    assert scores["seam"] == pytest.approx(1, abs=0.1)
    assert scores["both_colours"] >= 0.95
    assert scores["setting"] >= 0.95
