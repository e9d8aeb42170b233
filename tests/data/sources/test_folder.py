import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from etils import epath
from PIL import Image, ImageOps

from tests.support import stored, ttig_command
from ttig.data import prepare
from ttig.data.schema import Prepared
from ttig.data.sources import photos

pytestmark = pytest.mark.usefixtures("toy_english")

OBJECTS = np.pad(np.ones((16, 16), bool), ((0, 16), (8, 24)))
PHOTO = Image.fromarray(np.uint8(np.where(OBJECTS, 200, 60))).convert("RGB")


@pytest.fixture
def prepare_rows(tmp_path):
    """Prepares these rows beside a sound train row and val row."""
    Image.fromarray(OBJECTS).save(tmp_path / "mask.png")
    for name, colour in (("train.png", "red"), ("val.png", "blue")):
        Image.new("RGB", PHOTO.size, colour).save(tmp_path / name)

    def run(rows, *options, status=0):
        sound = [
            "image,mask,caption,split",
            "train.png,mask.png,a ball,Train",
            "val.png,mask.png,a red ball,validation",
        ]
        (tmp_path / "list.csv").write_text("\n".join([*sound, *rows]))
        ttig_command(
            "prepare", "folder", "--source", tmp_path / "list.csv", "--out", tmp_path / "data", *options, status=status
        )
        return None if status else stored(tmp_path / "data")

    return run


def tagged(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def test_photos_of_any_mode_become_the_same_rgb(tmp_path, prepare_rows):
    hidden = Image.fromarray(np.uint8(np.where(OBJECTS[..., None], [0, 0, 0, 55], [60, 60, 60, 255])))
    files = {
        "grey.jpg": (PHOTO.convert("L"), "JPEG"),
        "cmyk.jpg": (PHOTO.convert("CMYK"), "JPEG"),
        "really-png.jpg": (PHOTO, "PNG"),
        "alpha.png": (hidden, "PNG"),
        "palette.png": (PHOTO.quantize(), "PNG"),
        "deep.png": (Image.fromarray(np.uint16(PHOTO.convert("L")) * 257), "PNG"),
        "12-bit.png": (Image.fromarray(np.uint16(PHOTO.convert("L")) * 16), "PNG"),
        "32-bit.tif": (PHOTO.convert("I"), "TIFF"),
        "float.tif": (Image.fromarray(np.float32(PHOTO.convert("L")) / 255), "TIFF"),
    }
    for name, (image, file_format) in files.items():
        image.save(tmp_path / name, file_format)
    examples = prepare_rows([f".\\{name},mask.png,a box,train" for name in files])
    for name in files:
        np.testing.assert_allclose(examples[name].image, PHOTO, atol=3)
        np.testing.assert_array_equal(examples[name].segmentation, OBJECTS)


@pytest.mark.parametrize("scale", [1, 16, 257])
def test_a_16_bit_colour_png_is_as_bright_whatever_bits_it_uses(tmp_path, prepare_rows, scale):
    colours = np.asarray(PHOTO) // np.uint16([1, 2, 3])
    (tmp_path / "deep.png").write_bytes(tf.io.encode_png(colours * scale).numpy())
    assert np.abs(prepare_rows(["deep.png,mask.png,a box,train"])["deep.png"].image - np.int16(colours)).mean() < 2


def test_a_close_up_is_read_like_its_fellows_but_a_drawing_on_paper_is_not(tmp_path, prepare_rows, capsys):
    close_up = np.pad(np.ones((32, 44), bool), ((0, 0), (4, 0)))
    Image.fromarray(close_up).save(tmp_path / "close.png")
    Image.fromarray(~np.roll(OBJECTS, 8, axis=0)).save(tmp_path / "paper.png")
    for number in range(12):
        PHOTO.save(tmp_path / f"{number}.png")
    rows = ["0.png,close.png,a box,train", "1.png,paper.png,a box,train"]
    prepare_rows(rows, status=1)
    assert capsys.readouterr().err.count("--background white") == 2
    examples = prepare_rows([*rows, *(f"{n}.png,mask.png,a box,train" for n in range(2, 12))], "--skip-faulty")
    np.testing.assert_array_equal(examples["0.png"].segmentation, close_up)
    assert "1.png" not in examples


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("frame", ["upright", "stored", "tagged too"])
def test_exif_rotation_keeps_photo_and_mask_aligned(tmp_path, prepare_rows, capsys, orientation, frame):
    PHOTO.save(tmp_path / "turned.jpg", exif=tagged(orientation))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "turned.jpg")))
    mask = Image.fromarray(upright[..., 0] > 128 if frame == "upright" else OBJECTS)
    mask.save(tmp_path / "its.png", exif=tagged(orientation if frame == "tagged too" else 1))
    rows, options = ["turned.jpg,its.png,a box,train"], []
    if orientation <= 4 and frame != "tagged too":  # These keep the photo's shape.
        prepare_rows(rows, status=1)
        assert "--mask-frame" in capsys.readouterr().err
        options = ["--mask-frame", frame]
    example = prepare_rows(rows, *options)["turned.jpg"]
    np.testing.assert_allclose(example.image, upright, atol=3)
    np.testing.assert_array_equal(example.segmentation, upright[..., 0] > 128)


def test_every_fault_is_reported_in_one_pass_and_may_be_skipped(tmp_path, prepare_rows, capsys):
    for name in ("wordless", "small", "both", "twice", "endless"):
        PHOTO.save(tmp_path / f"{name}.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "small.png").read_bytes()[:70])
    (tmp_path / "copy.png").write_bytes((tmp_path / "train.png").read_bytes())
    Image.new("1", (5, 5)).save(tmp_path / "tiny.png")
    faults = {
        "gone.png,mask.png,a box,train": "gone.png does not exist",
        "cut.png,mask.png,a box,train": "cut.png cannot be read: image file is truncated",
        "small.png,tiny.png,a box,train": "small.png is 48×32, but its mask is 5×5",
        "wordless.png,mask.png,the,train": "wordless.png: the caption 'the' has no usable word",
        f"endless.png,mask.png,{'ball ' * 500},train": "endless.png: The caption has 2,499 characters",
        "both.png,mask.png,a box,train\nboth.png,mask.png,a kite,val": "both.png is in both train and val",
        "twice.png,mask.png,a box,train\ntwice.png,tiny.png,a kite,train": "twice.png has two masks",
        "copy.png,mask.png,a ball,val": "copy.png is in both train and val",
        "odd.png,mask.png,a box,trian": "the split is 'trian'",
    }
    before = set(tmp_path.iterdir())
    prepare_rows(faults, status=1)
    message = capsys.readouterr().err
    assert [fault for fault in faults.values() if fault not in message] == []
    assert set(tmp_path.iterdir()) - before == {tmp_path / "list.csv"}

    assert set(prepare_rows(faults, "--skip-faulty")) == {"train.png", "val.png"}
    assert json.loads((tmp_path / "data/report.json").read_text())["skipped"] == len(faults)


def test_rows_of_one_photo_merge_and_the_vocabulary_is_trains(tmp_path, prepare_rows):
    PHOTO.save(tmp_path / "unseen.png")
    examples = prepare_rows(
        ["./train.png,mask.png,two kites,train", "unseen.png,mask.png,blue ball,test"], "--size", 16
    )
    assert [text for text, _ in examples["train.png"].captions] == ["a ball", "two kites"]
    np.testing.assert_array_equal(examples["train.png"].segmentation, OBJECTS[::2, ::2])
    assert json.loads((tmp_path / "data/vocabulary.json").read_text()) == ["a", "ball", "kites", "two"]


def test_the_test_split_shares_no_photo_and_leaves_the_fingerprint_alone(tmp_path, prepare_rows, capsys):
    def fingerprints(rows):
        prepare_rows(rows)
        data = Prepared.open(epath.Path(tmp_path / "data"))
        shutil.rmtree(tmp_path / "data")
        return data.fingerprint, data.name_of_split("test")

    PHOTO.save(tmp_path / "unseen.png")
    without, with_test = fingerprints([]), fingerprints(["unseen.png,mask.png,a ball,test"])
    assert without[0] == with_test[0]
    assert without[1] != with_test[1]
    shutil.copy(tmp_path / "val.png", tmp_path / "twin.png")
    prepare_rows(["twin.png,mask.png,a ball,test"], status=1)
    assert "twin.png is in both val and test" in capsys.readouterr().err


def test_class_ids_are_kept_on_request(tmp_path, prepare_rows):
    Image.fromarray(OBJECTS * np.uint8(2)).save(tmp_path / "mask.png")
    assert prepare_rows([], "--classes", "cat, dog")["val.png"].segmentation.max() == 2
    assert json.loads((tmp_path / "data/ttig.json").read_text())["classes"] == ["cat", "dog"]


@pytest.mark.parametrize("names", ["cat,Cat", "cat,"])
def test_each_class_needs_a_name_of_its_own(prepare_rows, capsys, names):
    prepare_rows([], "--classes", names, status=1)
    assert "empty or repeated" in capsys.readouterr().err


def test_an_interrupted_run_leaves_nothing_and_a_used_folder_is_spared(tmp_path, prepare_rows, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(prepare.folders, "write_text_tools", interrupt)
        prepare_rows([], status=130)
    assert not list(tmp_path.glob("*data*"))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/notes.txt").write_text("mine")
    prepare_rows([], status=1)
    assert [file.name for file in (tmp_path / "data").iterdir()] == ["notes.txt"]


def test_the_held_out_share_is_stable_as_photos_are_added():
    few, many = (photos.hold_out({str(n): n for n in range(count)}) for count in (300, 3000))
    assert set(few["val"]) == {n for n in many["val"] if n < 300}
    assert len(many["val"]) == pytest.approx(300, rel=0.15)
    assert [len(split) for split in photos.hold_out({"a": 0, "b": 1}).values()] == [1, 1]
