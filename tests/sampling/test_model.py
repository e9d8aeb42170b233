import subprocess
import sys

import jax
import numpy as np
import pytest
from PIL import Image

import ttig

CAPTION = "a red ball on the grass"
MASK = np.pad(np.ones((6, 8), bool), ((2, 8), (5, 3)))


@pytest.fixture(scope="module")
def model(trained):
    return ttig.load(trained / "model")


def test_mask_caption_and_seed_each_matter_and_nothing_else(model):
    image = model.generate(MASK, CAPTION, seed=1)
    assert (image.shape, image.dtype) == ((16, 16, 3), np.uint8)
    np.testing.assert_array_equal(image, model.generate(MASK, CAPTION, seed=1))
    for changed in [(~MASK, CAPTION, 1), (MASK, "a blue kite at night", 1), (MASK, CAPTION, 2)]:
        assert not np.array_equal(image, model.generate(*changed))


def test_words_that_are_dropped_change_nothing(model):
    wordy = model.generate(MASK, "Here, just THE red xylophonic ball, quite alone on a grass!")
    np.testing.assert_array_equal(wordy, model.generate(MASK, "red ball on grass"))


def test_each_item_of_a_batch_equals_the_single_call(model):
    masks, captions, seeds = [MASK, ~MASK, MASK.T], [CAPTION, "blue", "two boxes at night"], [5, 6, 2**32 - 1]
    singles = [model.generate(*item) for item in zip(masks, captions, seeds, strict=True)]
    np.testing.assert_array_equal(model.generate(masks, captions, seeds), singles)
    np.testing.assert_array_equal(model.generate(np.stack(masks), np.array(captions), np.array(seeds)), singles)
    np.testing.assert_array_equal(model.generate(masks, captions, seed=6)[1], singles[1])
    np.testing.assert_array_equal(model.generate(MASK, CAPTION, seed=[4, 5])[1], singles[0])
    assert model.generate([], []).shape == (0, 16, 16, 3)


def test_paths_images_and_arrays_of_any_size_are_one_mask(model, tmp_path):
    large = Image.fromarray(MASK).resize((160, 160))
    large.save(tmp_path / "mask.png")
    for mask in (large, tmp_path / "mask.png", str(tmp_path / "mask.png"), MASK.tolist(), MASK * 1.0):
        np.testing.assert_array_equal(model.generate(mask, CAPTION), model.generate(MASK, CAPTION))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((MASK, "the xylophone"), r"no usable word \(filtered: the; unknown: xylophone\)"),
        ((MASK, ""), "no usable word"),
        ((MASK, None), "A caption is a string"),
        ((MASK, CAPTION, -1), "seed=-1"),
        ((MASK, CAPTION, 0.5), "seed=0.5"),
        (([MASK] * 2, [CAPTION] * 3), "2 masks, 3 captions"),
        (("nowhere.png", CAPTION), "nowhere.png does not exist"),
    ],
)
def test_bad_input_names_its_cause(model, args, message):
    with pytest.raises(ttig.UserError, match=message):
        model.generate(*args)


def test_new_caption_lengths_mask_sizes_and_batch_sizes_compile_nothing(model):
    compiled = []

    def listen(event, *_, **__):
        compiled.extend([event] * ("compile" in event))

    model.generate(MASK, CAPTION)
    jax.monitoring.register_event_duration_secs_listener(listen)
    model.generate(np.ones((90, 31), bool), "red", truncation=0.5)
    model.generate([MASK] * 3, CAPTION * 4, seed=2**31)
    jax.monitoring.unregister_event_duration_listener(listen)
    assert compiled == []


def test_truncation_narrows_the_seeds_down_to_one_picture(model):
    spreads = [model.generate(MASK, CAPTION, range(8), truncation=t).std(axis=0).mean() for t in (1, 0.3, 0)]
    assert spreads[0] > spreads[1] > spreads[2] == 0


def test_sampling_imports_nothing_that_it_does_not_need(trained, model, tmp_path):
    Image.fromarray(MASK).save(tmp_path / "mask.png")
    script = "import sys; from ttig.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    args = ["sample", "--model", trained / "model", "--mask", "mask.png", "--caption", CAPTION, "--out", "out.png"]
    done = subprocess.run(
        [sys.executable, "-c", script, *args], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert not {"tensorflow", "tensorflow_datasets", "clu", "huggingface_hub", "gradio"} & set(done.stdout.split())
    np.testing.assert_array_equal(Image.open(tmp_path / "out.png"), model.generate(MASK, CAPTION))


def test_a_caption_needs_a_known_noun_or_adjective(model):
    for caption in ("a green car on the road", "on"):
        with pytest.raises(ttig.UserError, match="no noun or adjective"):
            model.generate(MASK, caption)


@pytest.mark.parametrize("caption", ["a red-striped ball", "red❤️ striped ball🎈", "red_striped—ball"])
def test_known_words_survive_whatever_is_attached_to_them(model, caption):
    assert model.words_of(caption) == ["red", "striped", "ball"]


def test_channels_first_are_not_taken_for_a_batch(model):
    with pytest.raises(ttig.UserError, match="channels first"):
        model.generate(np.stack([MASK] * 3), CAPTION)
    assert len(model.generate(np.stack([MASK] * 3), CAPTION, seed=[1, 2, 3])) == 3


def test_odd_arguments_get_a_user_error(model):
    with pytest.raises(ttig.UserError, match="None is neither"):
        ttig.load(None)
    for mask in ([[0, 1], [1]], [[[0, 1], [1]]], Image.new("L", (0, 0)), None):
        with pytest.raises(ttig.UserError, match="mask"):
            model.generate(mask, CAPTION)


def test_a_region_on_paper_is_asked_about_unless_it_is_the_masks_negative(model):
    def edit(region, **options):
        return model.edit(MASK, CAPTION, "a blue ball at night", region=region, **options)

    np.testing.assert_array_equal(edit(Image.fromarray(~MASK)), edit(~MASK))
    with pytest.raises(ttig.UserError, match="--region-background white"):
        edit(Image.fromarray(~MASK.T))
    np.testing.assert_array_equal(edit(Image.fromarray(~MASK.T), region_background="white"), edit(MASK.T))
