"""`ttig fit` with the photo recipe at a tiny size, and all that its model can do."""

import csv
import itertools
import json
import shutil
import types

import jax
import numpy as np
import pytest
from etils import epath
from PIL import Image

import ttig
from benchmarks import ablations, arrays
from benchmarks import train as train_elsewhere
from tests import towers
from tests.support import flags, tiny_photos, ttig_command, weights, write_photos
from ttig import config
from ttig.data.sources import toy
from ttig.demo.studio import ALL_OBJECTS, Chain, Sketch, Studio
from ttig.evaluation import job
from ttig.sampling.model import Model
from ttig.storage import folders, results
from ttig.storage.encoders import Encoders
from ttig.storage.exported import Exported
from ttig.text.tagging import Tagger

MASK = np.pad(np.ones((4, 4), bool), ((1, 11), (1, 11)))


@pytest.fixture(scope="module")
def root(tmp_path_factory, staged):
    folder = tmp_path_factory.mktemp("fit")
    write_photos(folder / "photos", 60)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tagger, "english", toy.tagger)
        patch.setenv("TTIG_PRETRAINED", str(staged))
        yield folder


@pytest.fixture(scope="module")
def settings(staged):
    return flags(tiny_photos(staged))


@pytest.fixture(scope="module")
def fit(root, settings):
    def run(workdir, *more, source=root / "photos/list.csv", status=0):
        ttig_command("fit", "--source", source, "--workdir", workdir, *settings, *more, status=status)

    return run


@pytest.fixture(scope="module")
def fitted(root, staged):
    """What the Python call returns, and what it logs. The other tests go on from its workdir with the command."""
    logged, overrides = {}, tiny_photos(staged)
    model = ttig.fit(str(root / "photos/list.csv"), root / "work", overrides=overrides, on_log=logged.__setitem__)
    return model, logged


@pytest.fixture(scope="module")
def work(root, fitted):
    return root / "work"


@pytest.fixture(scope="module")
def model(work):
    return ttig.load(work / "model")


@pytest.fixture
def copy(work, tmp_path):
    return shutil.copytree(work, tmp_path / "work")


def test_it_leaves_a_scored_model_and_a_sheet(work, staged):
    (line,) = map(json.loads, (work / "run/results.jsonl").read_text().splitlines())
    assert line["step"] == 4
    card = (work / "model/README.md").read_text()
    assert "mask IoU" in card
    assert json.loads((work / "model/ttig.json").read_text())["towers"]["minilm"] in card
    assert np.asarray(Image.open(work / "samples.png")).std() > 10
    assert not [file for file in (work / "model").iterdir() if str(staged).encode() in file.read_bytes()]


def test_its_model_finds_objects(model):
    assert model.segment(np.zeros((30, 20, 3), np.uint8)).shape == (30, 20)


def test_the_python_call_returns_the_model_and_logs_what_the_table_has(fitted, work, model):
    returned, logged = fitted
    np.testing.assert_array_equal(returned.generate(MASK, "a red ball"), model.generate(MASK, "a red ball"))
    with open(work / "run/losses.csv", newline="") as file:
        rows = {int(row.pop("step")): {name: float(x) for name, x in row.items()} for row in csv.DictReader(file)}
    assert list(logged) == [2, 4]
    assert rows == {step: pytest.approx(values, rel=1e-6) for step, values in logged.items()}
    assert Image.open(work / "run/losses.png").width > 1000


def test_run_again_it_resumes_exactly(fit, work, copy, capsys):
    shutil.rmtree(copy / "run/checkpoints/4")
    fit(copy)
    assert "found the checkpoint of step 2" in capsys.readouterr().out
    for part in ("ema", "generator", "discriminators"):
        jax.tree.map(np.testing.assert_array_equal, weights(copy / "run", part), weights(work / "run", part))
    assert len((copy / "run/results.jsonl").read_text().splitlines()) == 1


@pytest.mark.parametrize("name", ["samples.png", "model/README.md"])
def test_it_replaces_no_file_that_the_user_changed(fit, copy, name, capsys):
    (copy / name).write_text("mine")
    fit(copy, status=1)
    assert f"{name} was not written by this command" in capsys.readouterr().err
    assert (copy / name).read_text() == "mine"


def test_a_moved_workdir_finds_its_data_and_no_other(copy, trained):
    metadata = folders.read_metadata(epath.Path(copy / "run"), folders.Kind.RUN)
    for stored in ("/gone/data", str(trained / "data")):
        assert job._data_of(epath.Path(copy / "run"), metadata | {"data": stored}).folder == epath.Path(copy / "data")
    shutil.rmtree(copy / "data")
    with pytest.raises(ttig.UserError, match="--data"):
        job._data_of(epath.Path(copy / "run"), metadata | {"data": "/gone/data"})


def test_it_does_not_resume_with_changed_photos(fit, root, copy, tmp_path, capsys):
    photos = shutil.copytree(root / "photos", tmp_path / "photos")
    Image.fromarray(np.tri(toy.SIZE, dtype=bool)).save(photos / "30_mask.png")
    fit(copy, source=photos / "list.csv", status=1)
    assert "differs from what was prepared" in capsys.readouterr().err


def test_it_does_not_resume_with_another_backbone(fit, copy, tmp_path, capsys):
    fit(copy, f"--config.pretrained.resnet18={towers.write_resnet18(tmp_path / 'other', seed=1)}", status=1)
    assert "training used others" in capsys.readouterr().err


def test_a_parent_with_other_networks_is_refused_before_any_work(fit, work, tmp_path, capsys):
    fit(tmp_path / "new", "--init-from", work / "model", "--config.generator.width=3", status=1)
    assert "generator.width was 1 and is now 3" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("parent", ["model", pytest.param("run", marks=pytest.mark.thorough)])
def test_fine_tuning_starts_from_the_parent_and_learns_new_words(fit, work, tmp_path, parent):
    source, gentle = write_photos(tmp_path / "photos", 30, 2, "zebra"), "--config.train.generator_learning_rate=1e-6"
    fit(tmp_path / "new", "--init-from", work / parent, gentle, "--config.seed=1", source=source)
    assert not (tmp_path / "new/run/results.jsonl").exists()  # Two val photos are too few to score.
    path = ["ema", "params", "stem"] if parent == "model" else ["generator", "params", "stem"]
    before, after = (weights(folder / "run", *path)["kernel"] for folder in (work, tmp_path / "new"))
    np.testing.assert_allclose(after, before, atol=1e-4)
    old, new = (Encoders.load(epath.Path(folder / "encoders")) for folder in (work, tmp_path / "new"))
    assert new.vocabulary.words[-1] == "zebra"
    old_table, new_table = (each.text_encoder["embedding"]["embedding"] for each in (old, new))
    np.testing.assert_array_equal(new_table[: len(old_table)], old_table)
    assert np.mean(new_table[-1] ** 2) == pytest.approx(1, 1e-3)


def test_a_new_word_has_a_meaning_and_only_it_needs_the_tower(model, work, tmp_path, monkeypatch):
    assert model.read_caption("a zebra ball").having("new") == ["zebra"]
    pictures = model.generate(MASK, ["ball", "a zebra ball", "a koala ball"])
    assert len(np.unique(pictures, axis=0)) == 3

    monkeypatch.setenv("TTIG_PRETRAINED", str(tmp_path))
    towers.write_minilm(tmp_path / "minilm", seed=1)
    elsewhere = ttig.load(work / "model")
    np.testing.assert_array_equal(elsewhere.generate(MASK, "ball"), pictures[0])
    with pytest.raises(ttig.UserError, match="training used others"):
        elsewhere.generate(MASK, "a zebra ball")


def test_editing_composing_and_interpolating(work):
    stored = Exported.load(epath.Path(work / "model"))
    stored.generator["params"]["style"]["kernel"][: stored.config.text.width] *= 5  # Four steps leave captions faint.
    model = Model(stored)
    red, blue = (model.generate(MASK, caption, seed=3).astype(int) for caption in ("a red ball", "a blue box"))
    far = np.pad(np.zeros((8, 8), bool), (0, 8), constant_values=True)
    assert np.abs(red - blue)[far].max() > 1
    edited = model.edit(MASK, "a red ball", "a blue box", seed=3)
    composed = model.compose([(MASK, "a blue box")], "a red ball", seed=3)
    for picture in (edited, composed):
        assert np.abs(picture - red)[far].max() <= 1 < np.abs(picture - red)[MASK].max()
    frames = model.interpolate(MASK, ("a red ball", "a blue box"), seed=3, frames=3)
    np.testing.assert_allclose(frames[::2], [red, blue], atol=1)


def test_the_seed_is_all_the_noise(model):
    assert len(np.unique(model.generate(MASK, "a ball", [0, 0, 1]), axis=0)) == 2
    assert len(np.unique(model.generate(MASK, "a ball", [0, 1], truncation=0), axis=0)) == 1


def test_the_generator_attends_to_the_words_that_the_filter_keeps(model):
    traced = model.trace(MASK, "a red ball on the grass")
    assert [word for word, _ in traced.attention] == ["red", "ball", "on", "grass"]
    np.testing.assert_allclose(sum(weights for _, weights in traced.attention), 1, atol=1e-5)
    np.testing.assert_array_equal(traced.stages[-1], model.generate(MASK, "a red ball on the grass"))


def test_the_demo_shows_it(model):
    studio = Studio(model)
    strokes, caption, edited = studio.examples[0]
    assert "zebra <small>new" in studio.generate(Sketch(strokes, [], 0, 1.0), "a zebra ball")[1]
    assert "after" in studio.edit(Sketch(strokes, [], 0, 1.0), caption, edited, ALL_OBJECTS, Chain())[0]


@pytest.mark.thorough
def test_it_trains_from_packed_arrays(work, settings, tmp_path):
    arrays.pack(epath.Path(work / "data"), epath.Path(work / "encoders"), epath.Path(tmp_path / "arrays"), quality=90)
    recipe = config.load("photos64", settings)
    exported = train_elsewhere.train(recipe, arrays.Arrays(epath.Path(tmp_path / "arrays"), recipe), seconds=0.5)
    exported.save(epath.Path(tmp_path / "model"))
    assert exported.step > 1
    assert ttig.load(tmp_path / "model").generate(MASK, "a red ball").std() > 1


def test_the_race_counts_from_the_papers_best_step(monkeypatch):
    distances = {"ours": {10: 9.0, 20: 5.0, 100: 1.0}, "papers": {100: 8.0, 200: 6.0, 250: 7.0}}
    monkeypatch.setattr(ablations.checkpoints, "steps", lambda run: list(distances[run.name]))
    monkeypatch.setattr(ablations.Experiment, "_distance", lambda _, run, step: distances[run.name][step])
    experiment, ours, papers = ablations.Experiment(None, None, [], []), epath.Path("ours"), epath.Path("papers")
    assert experiment.race(ours, papers) == "ours passes papers's best FD, 6, at least 4.0 times sooner."
    assert experiment.race(papers, ours) == "papers never reaches ours's best FD, 1."


@pytest.mark.thorough
def test_the_ablations_run_for_equal_times_and_resume(work, settings, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(ablations, "ttig", ttig_command)
    # A recipe that compiles to what `full` does saves minutes.
    monkeypatch.setattr(ablations, "RECIPES", {"full": "ablation:photos,full", "paper": "photos64"})
    clock = itertools.accumulate(itertools.cycle([0, 1, 0, 2]))  # The second recipe's step takes twice as long.
    monkeypatch.setattr(ablations.turns, "time", types.SimpleNamespace(perf_counter=clock.__next__))
    command = ["--data", str(work / "data"), "--workdir", str(tmp_path), *settings]
    for _ in range(2):
        ablations.main([*command, "--steps", "2"])
    printed = capsys.readouterr().out
    rows = [row.split("|")[1:3] for row in printed.splitlines() if row.startswith(("| ablation", "| photos64"))]
    assert [(name.strip(), int(runs)) for name, runs in rows] == 2 * [
        ("ablation:photos,full", 2),
        ("photos64", 2),
    ]
    assert printed.count("paper-1's best FD") == 2
    assert [line["step"] for line in results.read(epath.Path(tmp_path / "paper-1"))] == [1]
    with pytest.raises(ttig.UserError, match="was begun with"):
        ablations.main([*command, "--steps", "3"])
