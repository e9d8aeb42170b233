"""What holds for any weights. The quickstart's tests check that a trained model's edits show what they should."""

import dataclasses

import jax
import numpy as np
import pytest
from etils import epath
from PIL import Image
from scipy import ndimage

import ttig
from tests.support import random_like, tiny_config, ttig_command
from ttig import build
from ttig.sampling.model import Model
from ttig.storage.exported import Exported
from ttig.training.step import Gan

OLD, NEW = "a red ball on the grass", "two striped blue boxes at night"
LEFT, RIGHT = (np.pad(np.ones((9, 6), bool), ((5, 18), sides)) for sides in ((2, 24), (22, 4)))


@pytest.fixture(scope="module")
def folder(trained, tmp_path_factory):
    """Random weights, under which every word changes every pixel."""
    config, exported = tiny_config({"generator.image_size": 32}), Exported.load(epath.Path(trained / "model"))
    ema = random_like(jax.eval_shape(Gan(config, build.networks(config, 9)).initial_state).ema)
    ema["batch_stats"] = jax.tree.map(lambda x: 0.1 + np.abs(x), ema["batch_stats"])
    text_encoder = random_like(exported.text_encoder, scale=2)
    out = epath.Path(tmp_path_factory.mktemp("editing"))
    dataclasses.replace(exported, config=config, generator=ema, text_encoder=text_encoder).save(out)
    return out


@pytest.fixture(scope="module")
def model(folder):
    return Model.load(folder)


def changed(a, b):
    """Programs of other shapes may round differently."""
    return np.abs(np.int16(a) - b).max(axis=-1) > 1


def far_from(region):
    return ~ndimage.binary_dilation(region, np.ones((3, 3)), iterations=3)


@pytest.mark.parametrize("region", [None, RIGHT, ~LEFT & ~RIGHT & (np.arange(32)[:, None] > 24)])
def test_an_edit_changes_its_region_and_nothing_beyond_three_pixels(model, region):
    before, chosen = model.generate(LEFT | RIGHT, OLD, 3), LEFT | RIGHT if region is None else region
    edited = changed(model.edit(LEFT | RIGHT, OLD, NEW, 3, region=region), before)
    assert edited[chosen].mean() > 0.8
    assert not edited[far_from(chosen)].any()
    assert changed(model.generate(LEFT | RIGHT, NEW, 3), before)[far_from(chosen)].mean() > 0.8


def test_editing_everything_is_sampling_anew_and_editing_nothing_is_no_change(model):
    assert not changed(model.edit(LEFT, OLD, NEW, 3, region=LEFT | True), model.generate(LEFT, NEW, 3)).any()
    assert not changed(model.edit(LEFT, OLD, OLD, 3), model.generate(LEFT, OLD, 3)).any()


def test_edits_add_up(model):
    both = LEFT | RIGHT
    first = model.edit(both, OLD, NEW, 3, region=LEFT)
    second = model.edit(both, OLD, "a white kite", 3, region=RIGHT, after=[(LEFT, NEW)])
    assert changed(second, first)[RIGHT].mean() > 0.8
    assert not changed(second, first)[far_from(RIGHT)].any()


def test_each_part_follows_its_own_caption_and_the_later_is_in_front(model):
    def compose(*parts):
        return model.compose(parts, "at night", 1)

    both = compose((LEFT, "a red ball"), (RIGHT, "a blue box"))
    other = changed(both, compose((LEFT, "a red ball"), (RIGHT, "a striped white kite")))
    assert other[RIGHT].mean() > 0.8
    assert not other[far_from(RIGHT)].any()
    assert not changed(both, model.generate(LEFT | RIGHT, "at night", 1))[far_from(LEFT | RIGHT)].any()
    hidden = compose((LEFT, "a blue box"), (LEFT, "a red ball"))
    assert not changed(hidden, model.edit(LEFT, "at night", "a red ball at night", 1)).any()


@pytest.mark.parametrize(("captions", "seeds"), [((OLD, NEW), (1, 1)), ((OLD, OLD), (1, 2))])
def test_interpolation_moves_in_small_steps_between_the_two_samples(model, captions, seeds):
    frames = model.interpolate(LEFT, captions, seeds, frames=20)
    assert frames.shape == (20, 32, 32, 3)
    assert not changed(frames[[0, -1]], model.generate(LEFT, captions, seeds)).any()
    steps = np.abs(np.diff(np.int16(frames), axis=0)).mean(axis=(1, 2, 3))
    assert 0 < steps.min() <= steps.max() < np.abs(np.int16(frames[0]) - frames[-1]).mean() / 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.edit(LEFT & False, OLD, NEW), "mask is empty"),
        (lambda m: m.edit(LEFT, OLD, NEW, region=LEFT & False), "region is empty"),
        (lambda m: m.edit(LEFT, OLD, NEW, region=LEFT[:20]), "32×32 and 32×20 pixels do not line up"),
        (lambda m: m.edit(LEFT, OLD, "xylophone"), "no usable word"),
        (lambda m: m.compose([], "at night"), "Got 0 parts"),
        (lambda m: m.compose([(LEFT, OLD)] * 17, "at night"), "Got 17 parts"),
        (lambda m: m.compose((LEFT, OLD), "at night"), "list of pairs"),
        (lambda m: m.interpolate(LEFT, OLD), "two different captions"),
        (lambda m: m.interpolate(LEFT, [OLD, NEW, OLD]), "two different captions"),
        (lambda m: m.interpolate(LEFT, [OLD, NEW], frames=1), "frames=1"),
        (lambda m: m.generate(LEFT, OLD, truncation=float("nan")), "truncation=nan"),
    ],
)
def test_bad_input_names_its_cause(model, call, message):
    with pytest.raises(ttig.UserError, match=message):
        call(model)


def test_the_commands_write_what_python_returns(model, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Model, "load", lambda _: model)
    for name, mask in {"left": LEFT, "right": RIGHT}.items():
        Image.fromarray(mask).save(f"{name}.png")

    def run(command, out, *args, status=0):
        ttig_command(command, "--model", folder, "--seed", 2, "--truncation", 0.5, "--out", out, *args, status=status)
        return Image.open(out)

    first = "--mask", "left.png", "--caption", OLD
    edited = run("edit", "edit.png", *first, "--new-caption", NEW, "--region", "right.png")
    np.testing.assert_array_equal(edited, model.edit(LEFT, OLD, NEW, 2, region=RIGHT, truncation=0.5))
    composed = run("compose", "two.png", "--part", "left.png", OLD, "--part", "right.png", NEW, "--setting", "sand")
    np.testing.assert_array_equal(composed, model.compose([(LEFT, OLD), (RIGHT, NEW)], "sand", 2, truncation=0.5))
    strip = run("interpolate", "strip.png", *first, "--to-seed", 0, "--frames", 3)
    np.testing.assert_array_equal(strip, np.hstack(model.interpolate(LEFT, OLD, (2, 0), 3, truncation=0.5)))
    with run("interpolate", "loop.GIF", *first, "--to-caption", NEW, "--frames", 4) as animation:
        assert animation.n_frames == 6
    np.testing.assert_array_equal(run("edit", "edit.png", *first, "--new-caption", OLD, status=1), edited)
