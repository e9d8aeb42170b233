"""One set of photos, in each form that `prepare folder` and `fit` recognise."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.support import stored, ttig_command

pytestmark = pytest.mark.usefixtures("toy_english")

CAPTIONS = ["a red ball", "a ball"]
SPLITS = ["train", "train", "validation", "test"]
MASKS = [np.pad(np.ones((16, 16), bool), ((8, 8), (8 * number, 32 - 8 * number))) for number in range(4)]
PHOTOS = [np.uint8(np.where(mask[..., None], [40, 60, 220], 255)) for mask in MASKS]  # Blue, to try Oxford's masks.


def encoded(pixels, file_format="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, file_format, quality=95, subsampling=0)
    return buffer.getvalue()


def write(root, contents):
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def image_folders(root):
    for split in set(SPLITS):
        numbers = [number for number in range(4) if SPLITS[number] == split]
        rows = [{"file_name": f"{n}.png", "mask_file_name": f"masks/{n}.png", "text": CAPTIONS} for n in numbers]
        write(root / split, {"metadata.jsonl": "\n".join(map(json.dumps, rows))})
        for n in numbers:
            write(root / split, {f"{n}.png": encoded(PHOTOS[n]), f"masks/{n}.png": encoded(MASKS[n])})


def one_list_for_all_splits(root):
    rows = [f"{split}\\{n}.png;{n}.npy;{caption}" for n, split in enumerate(SPLITS) for caption in CAPTIONS]
    write(root, {"Metadata.CSV": "\ufeff" + "\r\n".join(["file_name;segmentation;text", *rows])})
    for number, split in enumerate(SPLITS):
        write(root, {f"{split}/{number}.png": encoded(PHOTOS[number])})
        np.save(root / f"{number}.npy", MASKS[number])


def parquet_files(root):
    (root / "data").mkdir()
    for number, split in enumerate(SPLITS):
        pictures = {
            "image": {"bytes": encoded(PHOTOS[number]), "path": f"{number}.png"},
            "conditioning_image": {"bytes": encoded(MASKS[number]), "path": None},
        }
        table = pa.Table.from_pylist([pictures | {"text": caption, "score": 1.5} for caption in CAPTIONS])
        pq.write_table(table, root / f"data/{split}-{number:05d}-of-00004.parquet")


def matched_by_stem(root):
    for n, split in enumerate(SPLITS):
        write(root, {f"Images/{split}/{n}.PNG": encoded(PHOTOS[n]), f"masks/{split}/{n}_mask.png": encoded(MASKS[n])})
        write(root, {f"captions/{split}/{n}.txt": "\ufeff" + "\r\n\r\n".join(CAPTIONS), f"masks/._{n}.png": "litter"})


def cut_outs(root):
    for n, split in enumerate(SPLITS):
        cut_out = np.dstack([PHOTOS[n], MASKS[n] * np.uint8(255)])
        write(root / split, {f"{n}.png": encoded(cut_out), f"{n}.txt": "\n".join(CAPTIONS)})


def prepared(root, *options, status=0):
    ttig_command("prepare", "folder", "--source", root, "--out", root / "data set", *options, status=status)
    return None if status else json.loads((root / "data set/report.json").read_text())


@pytest.mark.parametrize(
    ("write_form", "form"),
    [
        (image_folders, "3 manifests"),
        (one_list_for_all_splits, "the manifest Metadata.CSV"),
        (parquet_files, "4 manifests"),
        (matched_by_stem, "photos, masks and text files"),
        (cut_outs, "cut-outs"),
    ],
)
def test_each_form_gives_the_same_examples_and_is_named(tmp_path, capsys, write_form, form):
    write_form(tmp_path)
    assert prepared(tmp_path)["left_out"] == {}
    assert f"found: {form}" in capsys.readouterr().out
    for split, numbers in (("train", [0, 1]), ("val", [2]), ("test", [3])):
        examples = {int(name[0]): example for name, example in stored(tmp_path / "data set", split).items()}
        assert sorted(examples) == numbers
        for number, example in examples.items():
            np.testing.assert_array_equal(example.segmentation, MASKS[number])
            assert np.abs(example.image - np.int16(PHOTOS[number])).mean() < 3
            assert [text for text, _ in example.captions] == CAPTIONS


def test_oxfords_own_layout(tmp_path):
    for n, mask in enumerate([*MASKS[:3], np.zeros_like(MASKS[3])]):
        painted = np.where(mask[..., None], PHOTOS[n], np.uint8([0, 0, 254]))
        write(tmp_path, {f"jpg/image_{n:05d}.jpg": encoded(PHOTOS[n], "JPEG")})
        write(tmp_path, {f"segmim/segmim_{n:05d}.jpg": encoded(painted, "JPEG")})
        write(tmp_path, {f"reed/text_c10/class_00007/image_{n:05d}.txt": "\n".join(CAPTIONS)})
    assert prepared(tmp_path)["left_out"] == {"photos whose segmentation is all background": 1}
    examples = stored(tmp_path / "data set")
    for number in range(3):
        np.testing.assert_array_equal(examples[f"image_{number:05d}.jpg"].segmentation, MASKS[number])


def test_whatever_has_no_partner_is_a_fault_or_is_counted(tmp_path, capsys):
    matched_by_stem(tmp_path)
    photo = encoded(PHOTOS[0])
    write(tmp_path / "Images/train", {"mute.png": photo, "bare.png": photo, "bare.txt": "a ball", "1.jpg": photo})
    write(tmp_path, {"masks/train/lone.png": photo, "notes.txt": "to do"})
    prepared(tmp_path, status=1)
    message = capsys.readouterr().err
    assert "bare.png has no mask" in message
    assert "1.jpg have one stem" in message
    reasons = (
        "masks without a photo",
        "text files without a photo",
        "photos without captions",
    )
    assert prepared(tmp_path, "--skip-faulty")["left_out"] == dict.fromkeys(reasons, 1)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"a.jpg": "x"}, "no data in a form that ttig reads"),
        ({"a.png": encoded(PHOTOS[0]), "a.txt": "a ball"}, "not a cut-out"),
        (
            {"a.png": encoded(np.pad(np.full((32, 48, 4), 255, "u1"), [(1, 0), (0, 0), (0, 0)])), "a.txt": "a ball"},
            "may not",
        ),
        ({"a.parquet": "PAR1"}, "not a whole Parquet file"),
        ({"metadata.csv": "", "metadata.jsonl": ""}, "both metadata.csv and metadata.jsonl"),
        ({"segmim/segmim_00001.jpg": ""}, "text_c10"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(tmp_path, capsys, contents, message):
    write(tmp_path, contents)
    prepared(tmp_path, status=1)
    assert message in capsys.readouterr().err
