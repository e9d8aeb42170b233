"""Labelling tools' exports: every photo, caption and annotation is used as it was meant, or is accounted for."""

import json

import numpy as np
import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask

from tests.support import stored, ttig_command
from ttig.data.sources import coco

pytestmark = pytest.mark.usefixtures("toy_english")

BOX = [4, 2, 14, 2, 14, 12, 4, 12]
SQUARE = np.pad(np.ones((10, 10), np.uint8), ((2, 8), (4, 16)))
BACKGROUND = {"id": 0, "name": "_background_"}


def export(root, file, photos, prefix="", entry=None, annotation=None, **lists):
    """`entry` and `annotation` change those of the first photo, and `lists` add to the file's."""
    content = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "box"}]}
    for number, photo in enumerate(root / name for name in photos):
        photo.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(list(photo.as_posix().encode())).integers(0, 256, (20, 30), "u1")).save(
            photo
        )
        name = prefix + photo.name
        content["images"].append({"id": number, "file_name": name, "width": 30, "height": 20, "caption": "a red box"})
        content["annotations"].append({"id": number, "image_id": number, "category_id": 1, "segmentation": [BOX]})
    content["images"][0] |= entry or {}
    content["annotations"][0] |= annotation or {}
    (root / file).parent.mkdir(parents=True, exist_ok=True)
    (root / file).write_text(json.dumps({key: items + lists.get(key, []) for key, items in content.items()}))


def prepared(root, *options, status=0):
    ttig_command("prepare", "coco", "--source", root, "--out", root / "out", *options, status=status)
    return None if status else json.loads((root / "out/report.json").read_text())


def require_all_used(root, photos):
    counts = prepared(root)["splits"].values()
    assert [sum(split[key] for split in counts) for key in ("images", "captions")] == [photos, photos]
    for example in stored(root / "out").values():
        np.testing.assert_array_equal(example.segmentation, SQUARE)
        assert example.captions[0][0] == "a red box"


@pytest.mark.parametrize(
    ("folders", "prefix"),
    [
        ({"one/result.json": "one/images", "two/result.json": "two/images"}, "images/"),
        ({"kitchen/result.json": "kitchen", "test_kitchen/result.json": "test_kitchen"}, ""),
        ({"labels_my-project_2024-01-01-10-00-00.json": "."}, ""),
        ({"ds0/annotations/instances.json": "ds0/images", "ds1/annotations/instances.json": "ds1/images"}, ""),
        ({"train/labels.json": "train/data", "val/labels.json": "val/data"}, ""),
        ({"train_annotations.JSON": "train", "val_annotations.JSON": "val"}, ""),
        ({"result.json": "images"}, "..\\..\\label-studio\\media\\upload\\4\\"),
        ({"result.json": "images"}, "/data/upload/4/"),
    ],
)
def test_layouts(tmp_path, folders, prefix):
    for file, folder in folders.items():
        export(tmp_path, file, [f"{folder}/a.jpg", f"{folder}/b.jpg"], prefix)
    require_all_used(tmp_path, 2 * len(folders))


@pytest.mark.parametrize(
    "changes",
    [
        {"entry": {"caption": None, "captions": [{"text": "a red box"}]}},
        {"entry": {"captions": ["a red box"]}},
        {"entry": {"caption": ""}},  # Then the text file's counts.
        {"entry": {"width": None, "height": 0}},
        {"entry": {"width": "30", "height": 20.0}},
        {
            "categories": [BACKGROUND],
            "annotations": [{"image_id": 0, "category_id": 0, "segmentation": [[0, 0, 30, 0, 30, 20, 0, 20]]}],
        },
    ],
)
def test_entries(tmp_path, changes):
    export(tmp_path, "a.json", ["a.jpg", "b.jpg"], **changes)
    (tmp_path / "a.txt").write_text("a red box\n")
    require_all_used(tmp_path, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"annotation": {"segmentation": [[]]}}, "a box is not enough"),
        ({"annotation": {"segmentation": [[1, 1, 9, 9]]}}, "covers no pixel"),
        ({"annotation": {"segmentation": [[40 + number for number in BOX]]}}, "covers no pixel"),
        ({"annotation": {"segmentation": [[number / 30 for number in BOX]]}}, "must be in pixels"),
        ({"annotation": {"segmentation": "box"}}, "neither polygons"),
        ({"annotation": {"segmentation": [], "bbox": [4, 2, 10, 10], "caption": "a box"}}, "a box is not enough"),
        ({"annotation": {"category_id": 9}}, "category 9"),
        ({"entry": {"caption": 7}}, "neither text"),
        ({"entry": {"width": "wide"}}, "no valid"),
    ],
)
def test_a_faulty_annotation_takes_its_photo_with_it(tmp_path, capsys, changes, message):
    export(tmp_path, "a.json", ["e.jpg", "b.jpg", "c.jpg", "d.jpg"], **changes)
    prepared(tmp_path, status=1)
    assert message in capsys.readouterr().err
    assert prepared(tmp_path, "--skip-faulty")["skipped"] == 1
    assert sorted(stored(tmp_path / "out")) == ["b.jpg", "c.jpg", "d.jpg"]


@pytest.mark.parametrize("copy", ["result - Copy.json", "old/result.json"])
def test_a_second_version_of_a_file_is_refused(tmp_path, capsys, copy):
    for file in ("result.json", copy):
        export(tmp_path, file, ["a.jpg", "b.jpg"])
    prepared(tmp_path, "--skip-faulty", status=1)
    message = capsys.readouterr().err
    assert str(tmp_path / copy) in message
    assert str(tmp_path / "result.json") in message


def test_a_file_whose_images_are_null_lists_none(tmp_path):
    export(tmp_path, "a.json", ["a.jpg", "b.jpg"])
    (tmp_path / "empty.json").write_text('{"images": null}')
    require_all_used(tmp_path, 2)


def test_all_that_is_left_out_is_counted(tmp_path):
    background = {"image_id": 0, "category_id": 0, "segmentation": [BOX]}
    export(tmp_path, "train/a.json", ["train/a.jpg"], categories=[BACKGROUND], annotations=[background])
    export(tmp_path, "val/a.json", ["val/a.jpg", "val/b.jpg"], entry={"caption": None})
    export(tmp_path, "test/a.json", ["test/a.jpg", "test/b.jpg"])
    (tmp_path / "train/forgotten.jpg").write_text("")
    (tmp_path / "meta.json").write_text("{}")
    report = prepared(tmp_path)
    assert report["splits"]["test"]["images"] == 2
    assert report["left_out"] == {
        "annotations of the category _background_": 1,
        "photos without captions": 1,
        "photos that no annotation file lists": 1,
        'JSON files with no list of "images"': 1,
    }


def _points(box):
    left, top, right, bottom = box
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def _runs(box):
    left, top, right, bottom = box
    pixels = np.zeros((20, 30), np.uint8, order="F")
    pixels[top:bottom, left:right] = 1
    return {"size": [20, 30], "counts": coco_mask.encode(pixels)["counts"].decode()}


SHAPES = [
    lambda box: [np.ravel(_points(box)).tolist()],
    lambda box: np.ravel(_points(box)).tolist(),
    lambda box: [np.ravel(_points(box)).astype(str).tolist(), []],
    _points,
    lambda box: [_points(box)],
    lambda box: [[{"x": x, "y": float(y)} for x, y in _points(box)]],
    _runs,
    lambda box: [_runs(box)],
]
IDS = st.sampled_from([int, float, str, "{:04d}".format])


@given(
    st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(10, 30), st.integers(10, 20)),
    st.sampled_from(SHAPES),
    st.tuples(IDS, IDS, IDS),
    st.sampled_from(["", "./", "images/", ".\\images\\", "C:\\Users\\me\\", "http://localhost/upload/"]),
)
def test_a_scene_in_any_spelling_is_one_mask(tmp_path_factory, box, shape, ids, prefix):
    root = tmp_path_factory.getbasetemp() / "spellings"
    annotation = {"segmentation": shape(box), "image_id": ids[0](5), "category_id": ids[1](1)}
    export(root, "a.json", ["images/a.jpg"], prefix, {"id": ids[2](5)}, annotation)
    source = coco.source(epath.Path(root), coco.Options())
    (record,) = source.splits["train"]
    expected = np.pad(np.ones((box[3] - box[1], box[2] - box[0])), ((box[1], 20 - box[3]), (box[0], 30 - box[2])))
    np.testing.assert_array_equal(record.load().segmentation, expected)
    assert not source.faults
