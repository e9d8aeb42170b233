"""The model that comes with ttig, as a new user meets it."""

import colorsys
import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import ExifTags, Image, ImageCms
from scipy import ndimage

import ttig
from tests.support import ROOT, ttig_command, unpack_released
from ttig.sampling.model import Model
from ttig.storage import hub
from ttig.storage.exported import Exported

MASK = ROOT / "docs/images/mask.png"
ROWS, COLUMNS = np.ogrid[:300, :400]
DISC = np.hypot(ROWS - 150, COLUMNS - 180) < 90
SHADE = 0.8 + 0.2 * np.sin(COLUMNS / 2 + ROWS)  # Far finer than the model can paint.
PHOTO = np.uint8(np.where(DISC[..., None], (240, 120, 200), (50, 120, 40)) * SHADE[..., None])
HUES = {"red": 0, "orange": 25, "yellow": 50, "purple": 280}


@pytest.fixture(scope="module")
def model():
    return ttig.load("flowers")


@pytest.fixture
def run(model, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Model, "load", {"flowers": model}.get)
    return ttig_command


def degrees_from(colour, pixels):
    hue = 360 * colorsys.rgb_to_hsv(*np.median(pixels, axis=0))[0]
    return abs((hue - HUES[colour] + 180) % 360 - 180)


def test_it_is_small_and_has_a_card_and_a_probe():
    folder = hub.model_folder("flowers")
    assert sum(file.stat().length for file in folder.iterdir()) <= 15e6
    assert f"{Exported.load(folder).step:,} steps" in (folder / "README.md").read_text()
    assert Exported.load(folder).probe.network == "dinov2"


def test_only_a_model_of_the_same_name_hides_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flowers").mkdir()
    assert hub.model_folder("flowers").is_absolute()
    unpack_released(3, tmp_path)
    (tmp_path / "model").replace(tmp_path / "flowers")
    assert ttig.load("flowers").config.name != "photos128"


@pytest.mark.parametrize("colour", HUES)
def test_it_paints_and_repaints_in_the_colour_asked_for(model, colour):
    caption = f"this flower has {colour} petals"
    assert degrees_from(colour, model.generate(MASK, caption)[model.read_mask(MASK) > 0]) < 25
    for where, region in {"objects": DISC, "background": ~DISC}.items():
        repainted = model.repaint(PHOTO, caption, mask=DISC, where=where)
        assert degrees_from(colour, repainted[region]) < 25
        inner = ndimage.binary_erosion(region, iterations=2)
        assert np.corrcoef(repainted.sum(axis=-1)[inner], SHADE[inner])[0, 1] > 0.9


def test_emphasis_lets_the_seed_matter_less():
    def spread(emphasis):
        exported = Exported.load(hub.model_folder("flowers"))
        exported.config.sample.emphasis = emphasis
        return Model(exported).generate(MASK, "a pink flower", range(8)).std(axis=0).mean()

    assert spread(1.5) < 0.9 * spread(1.0)


def test_keeping_nothing_shows_the_models_own_painting(model):
    grey, everything = np.full((model.size, model.size, 3), 128, np.uint8), np.ones((9, 9), bool)
    painted = np.int16(model.generate(everything, "a red rose", 5))
    assert np.abs(model.repaint(grey, "a red rose", 5, mask=everything, keep=0) - painted).mean() < 1
    assert model.repaint(grey, "a red rose", 5, mask=everything, keep=1).std(axis=(0, 1)).max() == 0


@settings(max_examples=25)
@given(arrays(bool, st.tuples(st.integers(1, 6), st.integers(1, 6))).filter(np.any), st.sampled_from([1, 7, 300]))
def test_no_pixel_beyond_five_changes(model, tiles, scale):
    mask = tiles.repeat(scale, 0).repeat(scale, 1)
    photo = np.random.default_rng(0).integers(0, 256, (*mask.shape, 3), np.uint8)
    changed = (model.repaint(photo, "a red rose", mask=mask) != photo).any(axis=-1)
    assert changed[mask].mean() > 0.9
    assert ndimage.distance_transform_edt(~mask)[changed].max() <= 5


def test_one_pixel_of_a_large_photo_can_be_repainted(model):
    mask = np.pad([[True]], 700)
    assert model.repaint(np.zeros((*mask.shape, 3), np.uint8), "white petals", mask=mask)[700, 700].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": DISC.T}, "400×300 when upright, and its mask 300×400"),
        ({"mask": DISC & False}, "no objects"),
        ({"mask": DISC | True, "where": "background"}, "no background"),
        ({"where": "sky"}, "where='sky'"),
        ({"keep": 2}, "keep=2"),
        ({"photo": PHOTO / 255}, r"float64 of shape \[300, 400, 3\]"),
        ({"photo": None}, "not NoneType"),
        ({"photo": "absent.jpg"}, "absent.jpg does not exist"),
    ],
)
def test_bad_input_names_its_cause(model, options, message):
    with pytest.raises(ttig.UserError, match=message):
        model.repaint(**{"photo": PHOTO, "caption": "a red rose", "mask": DISC} | options)


def test_a_model_without_a_probe_says_how_to_get_one():
    with pytest.raises(ttig.UserError, match="Give a mask, or evaluate the run"):
        Model(dataclasses.replace(Exported.load(hub.model_folder("flowers")), probe=None)).segment(PHOTO)


def test_the_command_turns_a_photo_upright_and_keeps_its_colour_profile(model, run):
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(PHOTO)).save("photo.png", exif=exif, icc_profile=profile)
    Image.fromarray(DISC).save("mask.png")
    inputs = "repaint", "--photo", "photo.png", "--mask", "mask.png", "--caption", "a red rose", "--keep", 0.5
    run(*inputs, "--out", "red.png")
    with Image.open("red.png") as written:
        np.testing.assert_array_equal(written, model.repaint(PHOTO, "a red rose", mask=DISC, keep=0.5))
        assert (written.info["icc_profile"], dict(written.getexif())) == (profile, {})
    run(*inputs, "--out", "photo.png", "--overwrite", status=1)


def test_count_writes_a_sheet_and_each_seeds_picture_or_nothing(model, run, tmp_path):
    inputs = "sample", "--mask", MASK, "--caption", "a red rose", "--out", "rose.png", "--seed", 4, "--count", 3
    (tmp_path / "rose-6.png").write_text("mine")
    run(*inputs, status=1)
    assert [file.name for file in tmp_path.iterdir()] == ["rose-6.png"]
    run(*inputs, "--overwrite")
    pictures = [np.asarray(Image.open(f"rose-{seed}.png")) for seed in (4, 5, 6)]
    np.testing.assert_array_equal(pictures, model.generate(MASK, "a red rose", [4, 5, 6]))
    assert Image.open("rose.png").width > 3 * model.size
