"""Folders written by each released version keep opening."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ttig
from tests.support import FEW_LOSSES, TINY_FLAGS, flags, ttig_command, unpack_released, weights

SETTINGS = {"discriminator.norm": "batch", "generator.width": 2, "discriminator.width": 2}
FAST_RECIPE = {"generator.norm": "pixel", "generator.stem_acm": True}
FAST_RECIPE |= {"discriminator.feature_head_width": 3, "loss.mismatch": 0.5}


@pytest.fixture(params=[1, 2, 3])
def released(request, tmp_path, monkeypatch):
    """The run's settings."""
    unpack_released(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    return SETTINGS | (FAST_RECIPE if request.param == 3 else {})


@pytest.mark.usefixtures("released")
def test_its_model_paints_the_same_picture():
    picture = ttig.load("model").generate(np.tri(16, dtype=bool), "a red ball on the grass", seed=7)
    assert picture.std() > 10
    np.testing.assert_allclose(picture, np.asarray(Image.open("sample.png"), np.int16), atol=1)


def test_its_run_exports_and_resumes(released):
    ttig_command("export", "--workdir", "run", "--out", "again")
    assert Path("again/generator.safetensors").read_bytes() == Path("model/generator.safetensors").read_bytes()
    again = ttig.load("again").generate(np.tri(16, dtype=bool), "a red ball on the grass", seed=7)
    np.testing.assert_allclose(again, np.asarray(Image.open("sample.png"), np.int16), atol=1)
    before = weights("run", "generator", "params")["stem"]["dense"]["kernel"]
    longer = flags(released | FEW_LOSSES | {"train.steps": 5, "train.generator_learning_rate": 1e-4})
    ttig_command("train", "--data", "data", "--encoders", "encoders", "--workdir", "run", *TINY_FLAGS, *longer)
    after = weights("run", "generator", "params", step=5)["stem"]["dense"]["kernel"]
    assert 0 < np.abs(after - before).max() < 1e-3
