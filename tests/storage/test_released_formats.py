"""Folders written by each released version keep opening."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ttig
from tests.support import FEW_LOSSES, TINY_FLAGS, flags, ttig_command, unpack_released, weights

SETTINGS = {"discriminator.norm": "batch", "generator.width": 2, "discriminator.width": 2}


@pytest.fixture(params=[1, 2])
def released(request, tmp_path, monkeypatch):
    unpack_released(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("released")
def test_its_model_paints_the_same_picture():
    picture = ttig.load("model").generate(np.tri(16, dtype=bool), "a red ball on the grass", seed=7)
    assert picture.std() > 10
    np.testing.assert_allclose(picture, np.asarray(Image.open("sample.png"), np.int16), atol=1)


@pytest.mark.usefixtures("released")
def test_its_run_exports_and_resumes():
    ttig_command("export", "--workdir", "run", "--out", "again")
    assert Path("again/generator.safetensors").read_bytes() == Path("model/generator.safetensors").read_bytes()
    before = weights("run", "generator", "params")["stem"]["dense"]["kernel"]
    longer = flags(SETTINGS | FEW_LOSSES | {"train.steps": 5, "train.generator_learning_rate": 1e-4})
    ttig_command("train", "--data", "data", "--encoders", "encoders", "--workdir", "run", *TINY_FLAGS, *longer)
    after = weights("run", "generator", "params", step=5)["stem"]["dense"]["kernel"]
    assert 0 < np.abs(after - before).max() < 1e-3
