"""The commands, as a user runs them, on a tiny model."""

import json
import re
import shutil

import jax
import numpy as np
import pytest
from etils import epath
from PIL import Image

import ttig
from tests.support import FEW_LOSSES, TINY_FLAGS, flags, logged, ttig_command, weights
from ttig.data.sources import toy
from ttig.sampling import model
from ttig.storage import checkpoints
from ttig.storage.encoders import Encoders
from ttig.training import pretrain


def train(trained, workdir, *extra, status=0):
    folders = "--data", trained / "data", "--encoders", trained / "encoders", "--workdir", workdir
    ttig_command("train", *folders, *TINY_FLAGS, *extra, status=status)


def error_of(capsys, *args):
    capsys.readouterr()
    ttig_command(*args, status=1)
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_a_run_leaves_a_report_summaries_and_previews(trained):
    report = json.loads((trained / "data/report.json").read_text())
    assert report["splits"] == {"train": {"images": 200, "captions": 200}, "val": {"images": 12, "captions": 12}}
    summaries = logged(trained / "run")
    assert {"generator/damsm/words", "discriminator/patch/stage1", "speed/images_per_second"} <= set(summaries)
    assert 0 < summaries["speed/input_wait_share"][4] < 1
    assert sorted(file.name for file in (trained / "run/previews").iterdir()) == ["00000002.png", "00000004.png"]
    assert {file.suffix for file in (trained / "model").iterdir()} == {".json", ".safetensors", ".md"}


def test_resuming_something_else_is_refused(trained, tmp_path, capsys):
    run = shutil.copytree(trained / "run", tmp_path / "run")
    train(trained, run, "--config.generator.width=6", status=1)
    assert "generator.width was 4 and is now 6" in capsys.readouterr().err
    train(trained, run, "--config.text.width=8", status=1)
    assert "text.width was 6 and is now 8" in capsys.readouterr().err
    ttig_command("prepare", "toy", "--out", tmp_path / "other", "--train-scenes", 9, "--val-scenes", 9)
    train(trained, run, "--data", tmp_path / "other", status=1)
    assert re.search(r"--data was \(200 training photos.* is now \(9 training photos", capsys.readouterr().err)
    assert (run / "ttig.json").read_text() == (trained / "run/ttig.json").read_text()


def test_pretraining_keeps_its_best_checkpoint_across_restarts(trained, tmp_path, monkeypatch):
    scores = iter([0.2, 0.5, 0.3, 0.4])
    monkeypatch.setattr(pretrain, "held_out_retrieval", lambda *_: next(scores))
    for steps in (4, 8):
        ttig_command(
            "pretrain",
            "--data",
            trained / "data",
            "--workdir",
            tmp_path,
            *TINY_FLAGS,
            f"--config.pretrain.steps={steps}",
        )
    best = Encoders.load(epath.Path(tmp_path))
    assert (best.step, best.retrieval) == (4, 0.5)
    jax.tree.map(
        np.testing.assert_array_equal, best.text_encoder, weights(trained / "encoders", "text_encoder", "params")
    )


@pytest.mark.usefixtures("toy_english")
def test_fine_tuning_on_a_folder_with_new_words_and_class_labels(trained, tmp_path, capsys):
    rows = ["image,mask,caption"]
    Image.fromarray(np.uint8(np.indices((20, 24)).sum(axis=0) // 15)).save(tmp_path / "mask.png")
    for number in range(5):
        Image.new("RGB", (24, 20), (40 * number, 0, 0)).save(tmp_path / f"{number}.jpg")
        rows.append(f"{number}.jpg,mask.png,a green ball")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    data, encoders = tmp_path / "data", tmp_path / "encoders"
    ttig_command("prepare", "folder", "--source", tmp_path / "list.csv", "--out", data, "--classes", "cat,dog")
    still = [f"--config.{key}=1e-9" for key in ("pretrain.learning_rate", "train.generator_learning_rate")]
    tune = "--data", data, "--init-from", trained / "run", *still
    train(trained, tmp_path / "run", *tune, status=1)
    assert "such as 'green'" in capsys.readouterr().err

    ttig_command(
        "pretrain", "--data", data, "--workdir", encoders, "--init-from", trained / "encoders", *TINY_FLAGS, *still
    )
    old, new = (Encoders.load(epath.Path(folder)) for folder in (trained / "encoders", encoders))
    assert new.vocabulary.words == [*old.vocabulary.words, "green"]
    np.testing.assert_allclose(
        new.text_encoder["embedding"]["embedding"][:-1], old.text_encoder["embedding"]["embedding"], atol=1e-6
    )

    train(trained, tmp_path / "run", *tune, "--encoders", encoders, "--config.generator.class_labels")
    before, after = (weights(trained / "run", "generator", "params"), weights(tmp_path / "run", "ema", "params"))
    np.testing.assert_allclose(after["stem"]["dense"]["kernel"], before["stem"]["dense"]["kernel"], atol=1e-6)
    # Each class starts as the binary mask's "object".
    kernels = [params["stage2"]["acm"]["mask_encoder"]["kernel"] for params in (before, after)]
    np.testing.assert_allclose(kernels[1], kernels[0].repeat(2, axis=2), atol=1e-6)

    ttig_command("export", "--workdir", tmp_path / "run", "--out", tmp_path / "model")
    capsys.readouterr()
    ttig_command("legend", tmp_path / "model")
    assert capsys.readouterr().out.split() == ["0", "background", "1", "cat", "2", "dog"]
    model = ttig.load(tmp_path / "model")
    assert model.read_caption("a green kite").having("kept") == ["green", "kite"]
    assert model.read_mask(tmp_path / "mask.png").max() == 2
    assert model.generate(tmp_path / "mask.png", "green").shape == (16, 16, 3)


def test_a_fine_tuned_run_resumes_without_its_parent(trained, tmp_path, capsys):
    parent = shutil.copytree(trained / "run", tmp_path / "parent")
    pretrain_command = "pretrain", "--data", trained / "data", "--workdir", tmp_path / "encoders", *TINY_FLAGS
    ttig_command(*pretrain_command, "--init-from", parent, "--config.pretrain.steps=2")
    train(trained, tmp_path / "run", "--init-from", parent, "--config.train.steps=1", *flags(FEW_LOSSES))
    renamed = parent.rename(tmp_path / "renamed")
    ttig_command(*pretrain_command, "--init-from", parent)
    for given in (["--init-from", parent, "--encoders", parent / "encoders"], ["--init-from", renamed], []):
        train(trained, tmp_path / "run", *given, "--config.train.steps=2", *flags(FEW_LOSSES))
    assert checkpoints.steps(epath.Path(tmp_path / "run")) == [1, 2]
    train(trained, tmp_path / "run", "--init-from", trained / "model", status=1)
    assert "--init-from was (parent) and is now (model)" in capsys.readouterr().err


def test_a_finished_run_exports_the_same_whatever_it_is_rerun_with(trained, tmp_path):
    run = shutil.copytree(trained / "run", tmp_path / "run")
    train(trained, run, "--config.train.max_words=2")
    ttig_command("export", "--workdir", run, "--out", tmp_path / "model")
    assert (tmp_path / "model/ttig.json").read_text() == (trained / "model/ttig.json").read_text()


@pytest.mark.parametrize("name", ["samples.png", "scores.json", "model/README.md"])
def test_quickstart_spares_a_users_file(tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert "--overwrite" in error_of(capsys, "quickstart", "--workdir", tmp_path)
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == ["mine"]


def test_quickstart_trains_on_no_other_data(trained, tmp_path, capsys):
    shutil.copytree(trained / "data", tmp_path / "data")
    assert "not the quickstart's toy data" in error_of(capsys, "quickstart", "--workdir", tmp_path)


def test_inspect_replaces_only_its_own_sheet(trained, tmp_path, capsys):
    command = "inspect", shutil.copytree(trained / "data", tmp_path / "data"), "--config", "toy"
    ttig_command(*command)
    ttig_command(*command)
    (tmp_path / "data/inspect.png").write_text("mine")
    assert "--overwrite" in error_of(capsys, *command)


def test_a_picture_that_cannot_be_written_is_refused_at_the_start(trained, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ttig.sampling.model.MAX_FRAMES", 2000)
    monkeypatch.delattr(model.Model, "interpolate")
    Image.new("1", (9, 9)).save("m.png")
    command = (
        "interpolate",
        "--model",
        trained / "model",
        "--mask",
        "m.png",
        "--caption",
        "kite",
        "--overwrite",
        "--out",
    )
    assert "one of the inputs" in error_of(capsys, *command, tmp_path / "m.png")
    assert "is a folder" in error_of(capsys, *command, "..")
    assert "WEBP cannot hold a picture of 17,600×16" in error_of(capsys, *command, "s.webp", "--frames", 1100)


def test_a_watcher_above_its_run_gets_a_hint(trained, capsys):
    assert f"--workdir {trained / 'run'}" in error_of(capsys, "evaluate", "--workdir", trained, "--watch")
    with pytest.raises(SystemExit):
        ttig_command("evaluate", "--workdir", trained / "run", "--watch", "--poll", "nan")


def test_sample_shows_the_words_and_spares_an_existing_file(trained, tmp_path, capsys):
    Image.new("1", (9, 9), 1).save(tmp_path / "mask.png")
    command = ("sample", "--model", trained / "model", "--mask", tmp_path / "mask.png", "--out", tmp_path / "out.png")
    ttig_command(*command, "--caption", "a huge striped red ball lying on the grass")
    assert "kept: striped red ball lying on; filtered: a the; unknown: huge; cut off: grass" in capsys.readouterr().out
    first = (tmp_path / "out.png").read_bytes()
    assert "--overwrite" in error_of(capsys, *command, "--caption", "kite")
    assert "no usable word" in error_of(capsys, *command, "--caption", "the", "--overwrite")
    assert "gone.png does not exist" in error_of(
        capsys, *command, "--caption", "kite", "--overwrite", "--mask", "gone.png"
    )
    assert (tmp_path / "out.png").read_bytes() == first


def test_mistakes_get_one_line(trained, tmp_path, capsys):
    pretrain_command = "pretrain", "--workdir", tmp_path / "new", *TINY_FLAGS, "--data"
    assert "Did you mean 'pretrain.steps'" in error_of(
        capsys, *pretrain_command, trained / "data", "--config.pretrain.stpes=1"
    )
    assert "nowhere does not exist" in error_of(capsys, *pretrain_command, tmp_path / "nowhere")
    assert "Give all three" in error_of(capsys, *pretrain_command, trained / "data", "--hosts", 2)
    assert "It has: 2, 4" in error_of(
        capsys, "export", "--workdir", trained / "run", "--out", tmp_path / "new", "--step", 3
    )
    assert "not empty" in error_of(capsys, "export", "--workdir", trained / "run", "--out", trained / "model")
    assert not list(tmp_path.iterdir())


def test_inspect(trained, tmp_path, capsys):
    ttig_command("inspect", trained / "data", "--config", "toy", "--out", tmp_path / "sheet.png")
    report = capsys.readouterr().out
    assert "train: 200 photos, 200 captions" in report
    assert re.search(r"most often filtered: (a|the) \(\d+\), (a|the) \(", report)
    empty = sum(scene.count == 0 for scene in (toy.scene("train", index) for index in range(200)))
    assert f"{empty} empty, 0 full" in report
    assert Image.open(tmp_path / "sheet.png").width > 1000


def test_doctor_names_what_is_missing(capsys):
    ttig_command("doctor", "--config.pretrained.vgg=/nowhere")
    report = capsys.readouterr().out
    assert "devices: 4 × cpu; hosts: 1" in report
    assert f"jax {jax.__version__}" in report
    assert "missing: the vgg weights, /nowhere" in report


def test_training_needs_neither_make_mesh_nor_previews_nor_summaries(trained, tmp_path, monkeypatch, capsys):
    run = shutil.copytree(trained / "run", tmp_path / "run")
    for name in ("previews", "summaries", "checkpoints/4"):
        shutil.rmtree(run / name)
    for name in ("previews", "summaries"):
        (run / name).write_text("in the way")
    monkeypatch.delattr(jax, "make_mesh")
    ttig_command("train", "--data", trained / "data", "--encoders", trained / "encoders", "--workdir", run, *TINY_FLAGS)
    assert (run / "checkpoints/4").is_dir()
    warnings = capsys.readouterr().err
    assert "00000004.png: File exists. Training goes on." in warnings
    assert "Cannot write to" in warnings
