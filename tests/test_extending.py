"""The example of docs/extending.md, and the other seams, from outside the package."""

import csv
import json
import os
import runpy
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import ttig
from tests import towers
from tests.support import FEW_LOSSES, TINY, TINY_FLAGS, code_blocks, flags, ttig_command, weights
from ttig import config
from ttig.data.source import Pair, Record, Source
from ttig.data.sources import toy
from ttig.data.sources.folder import SOURCES
from ttig.evaluation.scores import SCORES
from ttig.losses import LOSSES, Loss
from ttig.models.backbones import BACKBONES, Backbone, resnet
from ttig.models.text_encoders import TEXT_ENCODERS, Text, TextEncoder, TextModule
from ttig.storage.importers import pretrained

PLUGIN, PROGRAM = code_blocks("docs/extending.md", "python")
SMALL = TINY | FEW_LOSSES | {"generator.stages": 1, "evaluate.samples": 12, "evaluate.features": "none"}


def forget_additions():
    for registry in (LOSSES, BACKBONES, TEXT_ENCODERS, SCORES, SOURCES):
        for name in registry.added:
            del registry[name]


@pytest.fixture(autouse=True)
def only_for_this_test():
    yield
    forget_additions()


class BagOfWords(TextModule):
    def read(self, words, dropout=0.0):
        vectors = words.vectors * words.word_mask[..., None]
        return Text(vectors, vectors.sum(axis=1), words.word_mask)


def read_swatches(path, names, options):
    if path.suffix != ".swatches":
        return None

    def record(colour):
        return Record(colour, ["a red ball"], lambda: Pair(Image.new("RGB", (9, 9), colour), Image.new("L", (9, 9), 1)))

    first, *others = map(record, path.read_text().split())
    return Source({"train": others, "val": [first]}, ["ball"], toy.tagger())


@pytest.fixture(scope="module")
def example(trained, tmp_path_factory):
    """The folder in which the page's program has run, with the toy config made tiny."""
    folder = tmp_path_factory.mktemp("extending")
    (folder / "mine.py").write_text(PLUGIN)
    (folder / "program.py").write_text(PROGRAM.replace("settings = ", f"settings = {SMALL} | "))
    os.symlink(trained / "data", folder / "DATA")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        runpy.run_path("program.py")
    del sys.modules["mine"]
    forget_additions()
    return folder


def test_the_loss_and_the_backbone_train_and_the_run_names_them(example):
    settings = json.loads((example / "RUN/ttig.json").read_text())["config"]
    assert (settings["loss"]["background"], settings["image_encoder"]["backbone"]) == (0.5, "two_layers")
    with open(example / "RUN/losses.csv", newline="") as file:
        *_, row = ({name: float(x) for name, x in row.items()} for row in csv.DictReader(file))
    others = row["generator/conditional/stage1"] + settings["loss"]["kl"] * row["generator/kl"]
    assert row["generator/background"] > 0.01
    assert row["generator/total"] == pytest.approx(others + 0.5 * row["generator/background"], rel=1e-5)
    assert set(weights(example / "ENCODERS", "image_encoder", "params", "backbone")) == {"fine", "coarse"}


def test_the_score_stands_beside_the_photos_even_where_it_is_not_added(example, capsys):
    (line,) = map(json.loads, (example / "RUN/results.jsonl").read_text().splitlines())
    assert 0 < line["real"]["brightness"] != line["scores"]["brightness"] > 0
    ttig_command("compare", example / "RUN")
    assert f"{line['scores']['brightness']:.3f}" in capsys.readouterr().out


def test_the_model_paints_without_the_code_and_a_command_that_needs_it_says_so(example, tmp_path, capsys):
    ttig.export(example / "RUN", tmp_path / "model")
    assert ttig.load(tmp_path / "model").generate(np.tri(16), "a red ball").std() > 1
    assert "`loss.background`" in (tmp_path / "model/README.md").read_text()
    run = shutil.copytree(example / "RUN", tmp_path / "run")
    command = ["train", "--data", example / "DATA", "--encoders", example / "ENCODERS", "--workdir", run, *TINY_FLAGS]
    command += flags(SMALL | {"image_encoder.backbone": "two_layers"})
    ttig_command(*command, status=1)
    assert "There is no backbone 'two_layers'" in capsys.readouterr().err
    ttig_command(*command, "--plugin", example / "mine.py")
    assert "loss.background was 0.5 and is now 0.0" in capsys.readouterr().out


def test_a_source_and_a_text_encoder(tmp_path):
    SOURCES.add("swatches", read_swatches)
    TEXT_ENCODERS.add("bag", TextEncoder(BagOfWords))
    (tmp_path / "my.swatches").write_text("red maroon crimson salmon")
    settings = SMALL | {"text.encoder": "bag", "text.embedding_width": SMALL["text.width"]}
    model = ttig.fit(tmp_path / "my.swatches", tmp_path / "work", config="toy", overrides=settings)
    assert json.loads((tmp_path / "work/run/ttig.json").read_text())["source"] == "swatches"
    assert model.config.text.encoder == "bag"
    assert len(np.unique(model.generate(np.tri(16), ["red ball", "ball red", "ball"]), axis=0)) == 2


def test_a_frozen_backbone_gets_a_setting_for_its_weights(tmp_path):
    source = str(towers.write_resnet18(tmp_path / "mine"))
    BACKBONES.add("mine", Backbone(resnet.BACKBONE.build, resnet.WEIGHTS._replace(source=source)))
    settings = config.load("photos64", {"image_encoder.backbone": "mine"})
    assert pretrained.needed(settings)["mine"] == source
    assert "stem" in pretrained.frozen_backbone(settings)["backbone"]


def test_mistakes_are_named(trained, tmp_path):
    with pytest.raises(ttig.UserError, match="has a loss named 'kl' already"):
        LOSSES.add("kl", Loss())
    with pytest.raises(ttig.UserError, match="cannot be named 'a/b'"):
        LOSSES.add("a/b", Loss())
    LOSSES.add("unreduced", Loss(generator=lambda inputs: inputs.fake.images))
    settings = TINY | FEW_LOSSES | {"loss.unreduced": 1}
    with pytest.raises(ttig.UserError, match=r"unreduced returned an array of shape \(4, 16, 16, 3\)"):
        ttig.train(trained / "data", trained / "encoders", tmp_path / "run", config="toy", overrides=settings)
