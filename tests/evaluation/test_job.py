"""`evaluate`, `compare` and `figures` on a tiny run. tests/oracles has the scores that need Inception."""

import json
import re
import shutil

import jax
import numpy as np
import pytest
from etils import epath
from jax._src import compiler
from PIL import Image

import ttig
from tests.processes import Process, two_hosts
from tests.support import TINY_FLAGS, flags, ttig_command, weights
from ttig import config
from ttig.data import prepare
from ttig.data.sources import toy
from ttig.evaluation import samples
from ttig.evaluation.job import Evaluation
from ttig.evaluation.scorer import Options
from ttig.storage import checkpoints, results, runs
from ttig.storage.exported import Exported

QUICK = "--inception", "none", "--samples", 19


def lines(run):
    return results.read(epath.Path(run))


@pytest.fixture(scope="module")
def scored(trained, tmp_path_factory):
    """A run whose step 4 was scored on four devices. Tests must not change it."""
    run = shutil.copytree(trained / "run", tmp_path_factory.mktemp("scored") / "run")
    ttig_command("evaluate", "--workdir", run, *QUICK, "--save-images", run.parent / "images")
    return run


def test_whatever_scores_multiplies_in_full_precision(scored, tmp_path, monkeypatch):
    """A CPU always does, so this reads the programs that an accelerator would get."""
    programs, compile_and_load = [], compiler.backend_compile_and_load

    def read_and_compile(backend, module, *others):
        programs.append(module.operation.get_asm(enable_debug_info=False))
        return compile_and_load(backend, module, *others)

    monkeypatch.setattr(compiler, "backend_compile_and_load", read_and_compile)
    run = shutil.copytree(scored, tmp_path / "run")
    ttig_command("evaluate", "--workdir", run, *QUICK, "--judge", "run", "--cache", tmp_path / "cache")
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", "\n".join(programs))
    assert len(products) > 20
    assert [product for product in products if "HIGHEST" not in product or "bf16" in product] == []


def test_a_line_says_how_it_was_measured(scored):
    (line,) = lines(scored)
    assert (line["step"], line["protocol"]["samples"], line["protocol"]["seed"]) == (4, 19, 0)
    assert line["scores"]["fid"] is line["protocol"]["network"] is None
    assert all(0 < line["scores"][name] < 1 for name in ("diversity", "edit_outside", "background_change"))
    assert (line["protocol"]["features"], line["protocol"]["judge"]) == ("vgg at 112 px", "fitted")
    assert line["not_independent"] == []
    assert line["real"]["mask_iou"] > 0.6 > line["scores"]["mask_iou"]
    assert line["real"]["colour"] > 0.8 > line["scores"]["colour"]
    assert line["real"]["fd"] < line["scores"]["fd"]
    pictures = {file.name: file.read_bytes() for file in (scored.parent / "images").iterdir()}
    assert sorted(pictures) == [f"{number:06d}.png" for number in range(19)]
    assert len(set(pictures.values())) == 19  # Though the 12 held-out scenes came round again.


def test_the_test_split_and_the_papers_judge_are_there_by_name(scored, tmp_path, capsys):
    run = shutil.copytree(scored, tmp_path / "run")
    ttig_command("evaluate", "--workdir", run, *QUICK, "--split", "test", status=1)
    assert "has no test split" in capsys.readouterr().err
    source = toy.source(20, 24)
    source.splits["val"], source.splits["test"] = source.splits["val"][:12], source.splits["val"][12:]
    prepare.prepare(source, epath.Path(tmp_path / "data"), toy.SIZE)
    options = {"data": tmp_path / "data", "features": "none", "inception": "none", "judge": "run"}
    line = ttig.evaluate(run, step=2, split="test", **options)
    assert line["protocol"]["split"].startswith("test, hash")
    assert line["scores"]["fd"] is line["scores"]["mask_iou"] is None
    assert line["scores"]["r_precision"] is not None
    assert "helped to train the generator: R-precision" in capsys.readouterr().out
    ttig.export(run, tmp_path / "model", step="best")
    said = capsys.readouterr().out
    assert "by FD ↓, among the steps (1) scored with 19 samples of val" in said
    assert "step 4" in said


def test_no_network_that_trained_the_generator_scores_it_by_default():
    assert config.scoring_network(config.load("photos64")) == "dinov2"
    on_dinov2 = config.load("photos64", {"image_encoder.backbone": "dinov2", "image_encoder.input_size": 112})
    assert config.scoring_network(on_dinov2) == "resnet18"


def test_two_hosts_with_another_batch_size_find_the_same(scored, tmp_path):
    run = shutil.copytree(scored, tmp_path / "run")
    options = "--batch-size", 6, "--cache", tmp_path / "cache", "--save-images", tmp_path / "images"
    lead, other = two_hosts(tmp_path, ["evaluate", "--workdir", run, *QUICK, *options], devices=1)
    with lead, other:
        assert "R-precision" in lead.finish()
        assert "R-precision" not in other.finish()
    before, after = lines(run)
    assert after["protocol"] == before["protocol"]
    for part in ("scores", "real"):
        np.testing.assert_allclose(
            *(np.array([x[part][k] for k in before[part]], float) for x in (after, before)), 1e-2, 1e-4
        )
    for file in (scored.parent / "images").iterdir():
        np.testing.assert_allclose(Image.open(tmp_path / "images" / file.name), np.int16(Image.open(file)), atol=1)


def test_a_watcher_skips_a_checkpoint_that_goes_and_keeps_the_best_after_it_has_gone(trained, tmp_path, monkeypatch):
    run = shutil.copytree(trained / "run", tmp_path / "run")
    for step in (1, 3):
        shutil.copytree(run / "checkpoints/4", run / f"checkpoints/{step}")
    read, merits = runs.generator_at, iter([0.5, 0.2, 0.3])

    def delete_and_read(workdir, step):
        shutil.rmtree(run / "checkpoints/1/default", ignore_errors=True)
        return read(workdir, step)

    def watch():
        evaluation = Evaluation(epath.Path(run), inception="none", options=Options(samples=19))
        scorer = evaluation._scorer_of(4, evaluation._metadata())
        scorer.score = lambda *_: {"kid": None, "r_precision": next(merits)}
        scorer.real_scores = {}
        evaluation.watch(poll_seconds=0)

    monkeypatch.setattr(runs, "generator_at", delete_and_read)
    watch()
    watch()
    assert [line["step"] for line in lines(run)] == [2, 3, 4]
    expected = weights(run, "ema", step=2)
    shutil.rmtree(run / "checkpoints/2")
    for step in ("best", 2):
        ttig_command("export", "--workdir", run, "--step", step, "--out", tmp_path / str(step))
        exported = Exported.load(epath.Path(tmp_path / str(step)))
        assert exported.step == 2
        jax.tree.map(np.testing.assert_array_equal, exported.generator, expected)


@pytest.mark.thorough
def test_a_watcher_beside_a_live_run_scores_each_checkpoint_once_across_kills(trained, tmp_path):
    run, settings = tmp_path / "run", {"train.steps": 7000, "train.checkpoint_every": 500, "train.keep_checkpoints": 3}
    train = "train", "--data", trained / "data", "--encoders", trained / "encoders", "--workdir", run
    train, watch = (
        [*train, *TINY_FLAGS, *flags(settings)],
        ["evaluate", "--workdir", run, *QUICK, "--watch", "--poll", 0.1],
    )
    with Process(tmp_path / "watch1", watch) as watcher, Process(tmp_path / "train1", train):
        watcher.wait_until(lambda: len(lines(run)) >= 2)
    with Process(tmp_path / "watch2", watch) as watcher:
        with Process(tmp_path / "train2", train):  # Leaving a block kills its process.
            watcher.wait_until(lambda: len(lines(run)) >= 4)
        with Process(tmp_path / "train3", train) as trainer:
            trainer.finish()
        assert "training has finished" in watcher.finish()
    steps = [line["step"] for line in lines(run)]
    assert steps == sorted(set(steps))
    assert len(steps) >= 5
    assert steps[-3:] == [6000, 6500, 7000]
    assert set(checkpoints.steps(epath.Path(run))) <= set(steps)


def variant(scored, folder, seed=0, name="toy", r_precision=0.1, fingerprints=None, **protocol):
    shutil.copytree(scored / "encoders", folder / "encoders")
    metadata, (line,) = json.loads((scored / "ttig.json").read_text()), lines(scored)
    metadata["config"] |= {"seed": seed, "name": name}
    metadata["fingerprints"] |= fingerprints or {}
    line["scores"] = {"r_precision": r_precision, "r_precision_std": 0.03}
    line["protocol"] |= protocol
    (folder / "ttig.json").write_text(json.dumps(metadata))
    results.append(epath.Path(folder), line)
    return folder


def compared(capsys, *arguments):
    ttig_command("compare", *arguments)
    return [" ".join(row.split()) for row in capsys.readouterr().out.splitlines()[2:]]


def test_compare_averages_seeds_and_refuses_another_judge(scored, tmp_path, capsys):
    seeds = [variant(scored, tmp_path / str(seed), seed, r_precision=0.2 + 0.1 * seed) for seed in range(3)]
    other = variant(scored, tmp_path / "other", name=r"a|b <i> $\frac$")
    close = variant(scored, tmp_path / "close", name="close", r_precision=0.2)
    rows = compared(capsys, *seeds, other, close, "--out", tmp_path / "curves.png")
    assert rows[:3] == [
        "| toy | 3 | 4 | 30.0 ± 5.8 |",
        r"| a\|b \<i\> $\\frac$ | 1 | 4 | 10.0 ± 1.0 |",
        "| close | 1 | 4 | 20.0 ± 1.0 ≈ |",
    ]
    assert rows[3].startswith("| real photos |")
    assert Image.open(tmp_path / "curves.png").width > 1000
    ttig_command("compare", seeds[0], variant(scored, tmp_path / "judged", judge="AttnGAN"), status=1)
    assert "judge is 'fitted' and 'AttnGAN'" in capsys.readouterr().err


@pytest.mark.parametrize(("seed", "fingerprints"), [(1, {"init-from": "parent"}), (1, {"data": "other"}), (0, {})])
def test_runs_are_seeds_only_if_all_else_is_equal(scored, tmp_path, capsys, seed, fingerprints):
    both = variant(scored, tmp_path / "a"), variant(scored, tmp_path / "b", seed, fingerprints=fingerprints)
    assert ["| 1 | 4 |" in row for row in compared(capsys, *both)[:2]] == [True, True]


def test_figures(trained, tmp_path):
    twin = shutil.copytree(trained / "model", tmp_path / "twin")
    ttig_command("figures", trained / "model", twin, "--data", trained / "data", "--out", tmp_path / "figures")
    names = sorted(file.name[:4] for file in (tmp_path / "figures").iterdir())
    assert names == ["atte", "fig3", "fig4", "fig5", "fig6", "fig7", "fig8"]


def test_a_trace_shows_the_image_that_generate_makes(trained):
    model, inputs = ttig.load(trained / "model"), (np.eye(16), "a red ball")
    traced = model.trace(*inputs)
    np.testing.assert_allclose(traced.stages[-1], np.int16(model.generate(*inputs)), atol=1)
    words, maps = zip(*traced.attention, strict=True)
    assert words == ("red", "ball")
    np.testing.assert_allclose(sum(maps), np.ones((8, 8)), rtol=1e-5)
    grafted = model.trace(*inputs, seed=1, graft=traced.first_features)
    np.testing.assert_allclose(grafted.stages[-1], np.int16(traced.stages[-1]), atol=1)
    assert np.abs(np.int16(grafted.stages[0]) - traced.stages[0]).max() > 1


def test_changes_are_measured_where_they_apply():
    objects = np.array([[[1, 0]], [[1, 0]], [[0, 0]]], bool)
    plain = np.zeros((3, 1, 2, 3), np.uint8)
    edited, was_edited = plain + np.uint8([255, 51])[:, None], np.array([True, False, True])
    changes = jax.jit(samples.changes)(plain, edited, plain + 102, plain + 153, objects, was_edited, np.ones(3, bool))
    expected = {"edit_inside": [1, np.nan, np.nan], "edit_outside": [0.2, np.nan, np.nan]}
    expected |= {"background_change": [0.4, 0.4, np.nan], "diversity": [0.6] * 3}
    for name, values in expected.items():
        np.testing.assert_allclose(changes[name], values, rtol=1e-5)
