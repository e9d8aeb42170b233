import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ttig import config
from ttig.errors import UserError
from ttig.runtime import sharding

KEYS = sorted(config.flatten(config.defaults().to_dict()))


@pytest.mark.parametrize("name", ["coco", "coco_labels", "coco_small"])
def test_the_photo_configs_keep_the_papers_discriminator(name):
    discriminator = config.load(name).discriminator
    assert (discriminator.norm, discriminator.sees_mask) == ("batch", False)


def test_the_rule_for_larger_batches():
    pod, paper = config.load("coco_tpu32").train, config.load("coco").train
    assert pod.batch_size == 8 * paper.batch_size
    assert pod.steps == pytest.approx(paper.steps / 8, abs=1)
    assert pod.generator_learning_rate == pod.discriminator_learning_rate == pytest.approx(2e-4 * 8**0.5)
    assert pod.ema_decay == pytest.approx(0.999**8)
    with pytest.raises(UserError, match="equal DAMSM groups"):
        config.load("coco", ["--config.train.batch_size=33"])


def test_overrides_take_ml_collections_forms():
    flags = [
        "--config.train.steps=7",
        "--config.loss.kl",
        "2",
        "--noconfig.data.flip",
        "--config.text.pos_filter=false",
    ]
    loaded = config.load("toy", flags)
    assert (loaded.train.steps, loaded.loss.kl, loaded.data.flip, loaded.text.pos_filter) == (7, 2.0, False, False)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.train.stesp=1", "no setting 'train.stesp'. Did you mean 'train.steps'"),
        ("--config.train.steps=many", "train.steps=many"),
        ("--config.train.steps=0", "train.steps=0 must be a positive number"),
        ("--config.loss.kl=nan", "loss.kl=nan must be"),
        ("--config.generator.image_size=48", "a power of two"),
        ("--config.generator.stages=5", "at least 128 for 5 stages"),
        ("--config.discriminator.norm=layer", "one of batch, none"),
        ("--config.pretrain.decay_per_epoch=98", "at most 1"),
        ("--config.evaluate.samples=1", "at least 10"),
        ("--config.data.zoom=304", "from 1 to 4"),
        ("--config.train.generator_learning_rate=2e4", "below 1"),
        ("--steps=3", "steps"),
        ("stray", "Unexpected argument 'stray'"),
    ],
)
def test_a_bad_override_names_its_cause(flag, message):
    with pytest.raises(UserError, match=message):
        config.load("toy", [flag])


@given(st.sampled_from(KEYS), st.text(max_size=8) | st.integers(-9, 99).map(str) | st.floats().map(str))
def test_any_override_gives_a_config_or_a_user_error(key, value):
    with contextlib.suppress(UserError):
        loaded = config.load("coco", [f"--config.{key}={value}"])
        assert type(loaded[key]) is type(config.defaults()[key])


def test_python_overrides_are_dotted_or_nested_and_leave_the_original_alone(tmp_path):
    original = config.load("toy")
    changes = {"train.steps": np.int64(7), "loss": {"kl": 2}, "pretrained.vgg": tmp_path}
    loaded = config.load(original, changes)
    assert (loaded.train.steps, loaded.loss.kl, loaded.pretrained.vgg) == (7, 2.0, str(tmp_path))
    assert original == config.load("toy")


@given(st.sampled_from(KEYS), st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8))
def test_any_python_override_gives_a_config_or_a_user_error(key, value):
    with contextlib.suppress(UserError):
        assert type(config.load("coco", {key: value})[key]) is type(config.defaults()[key])


def test_a_users_file_loads_and_its_typos_are_named(tmp_path):
    file = tmp_path / "mine.py"
    text = "from ttig import config\ndef get_config():\n    c = config.load('toy')\n    c.train.%s = 3\n    return c"
    file.write_text(text % "steps")
    assert config.load(str(file)).train.steps == 3
    file.write_text(text % "stesp")
    with pytest.raises(UserError, match=r"mine\.py.*stesp"):
        config.load(str(file))
    with pytest.raises(UserError, match=r"no config 'tyo'.*coco_small, .*toy"):
        config.load("tyo")


def test_a_file_is_found_at_home_or_with_a_colon_and_keeps_its_own_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    text = (
        "from ttig import config\ndef get_config(name=''):\n    c = config.load('toy')\n    c.name = name or c.name\n"
    )
    (tmp_path / "12:30.py").write_text(text + "    return c")
    assert [config.load(name).name for name in ("~/12:30.py", "~/12:30.py:noon")] == ["12:30", "noon"]
    (tmp_path / "12:30.py").write_text(text)
    with pytest.raises(UserError, match="must define get_config"):
        config.load("~/12:30.py")


def test_some_loss_must_train_the_generator():
    with pytest.raises(UserError, match="no other loss"):
        config.load("toy", [f"--config.loss.{name}=0" for name in config.defaults().loss if name != "kl"])


@pytest.mark.parametrize("variant", ["no_pos", "concat", "structure"])
def test_each_photo_ablation_differs_from_photos64_in_one_setting(variant):
    ours = config.load("photos64")
    assert len(config.differences(ours, config.load(f"ablation:photos,{variant}"), set(ours) - {"name"})) == 1


def test_a_retired_setting_opens_in_a_stored_config_and_is_refused_as_a_flag():
    assert config.from_dict({"evaluate": {"segmenter_steps": 3}}) == config.defaults()
    with pytest.raises(UserError, match="no longer exists"):
        config.load("toy", ["--config.evaluate.segmenter_steps=3"])


def test_a_batch_must_split_over_the_devices():
    with pytest.raises(UserError, match=r"does not split over 4 devices.*batch_size=8"):
        sharding.check_batch_size("train.batch_size", 6, 4)


@pytest.mark.parametrize("size", ["coco", "toy"])
def test_each_ablation_differs_from_the_papers_recipe_in_one_setting(size):
    full = config.load(f"ablation:{size},full")
    assert (full.name, full.discriminator.norm, full.discriminator.sees_mask) == (
        f"ablation:{size},full",
        "batch",
        False,
    )
    for variant in ("no_pos", "concat", "no_refined", "no_structure"):
        assert len(config.differences(full, config.load(f"ablation:{size},{variant}"), set(full) - {"name"})) == 1
    with pytest.raises(UserError, match="attngan_seg"):
        config.load(f"ablation:{size}")
