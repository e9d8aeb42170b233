import contextlib
import http.server
import io
import json
import threading
import zipfile

import numpy as np
import pytest
from etils import epath
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from tests.support import stored, ttig_command
from ttig.data.sources import coco
from ttig.errors import UserError

SQUARE = np.pad(np.ones((10, 10), np.uint8), ((2, 8), (4, 16)))
POLYGON = [[4, 2, 14, 2, 14, 12, 4, 12]]
RUNS = {"size": [20, 30], "counts": [82, *[10] * 19, 328]}
COMPRESSED = {"size": [20, 30], "counts": coco_mask.encode(np.asfortranarray(SQUARE))["counts"].decode()}
CATEGORIES = [{"id": 900, "name": "Zebra"}, {"id": 0, "name": "bus"}]


def write_split(root, files, photo_folder, shapes, first_id=0, **extra):
    """A photo for each list of (category id, segmentation). One file holds everything, or two split it."""
    entries, instances, captions = [], [], []
    for number, its_shapes in enumerate(shapes, start=first_id):
        (root / photo_folder).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (30, 20), (10 * number, 0, 0)).save(root / photo_folder / f"{number}.jpg")
        entries.append({"id": number, "file_name": f"{number}.jpg", "width": 30, "height": 20, **extra})
        instances += [{"id": number, "image_id": number, "category_id": c, "segmentation": s} for c, s in its_shapes]
        captions += [{"image_id": number, "caption": "a red ball"}] * (1 + number % 7)
    contents = [{"annotations": instances, "categories": CATEGORIES}, {"annotations": captions}]
    if len(files) == 1:
        contents = [{"annotations": instances + captions, "categories": CATEGORIES}]
    for file, content in zip(files, contents, strict=True):
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_text(json.dumps({"images": entries, **content}))


def write_official(root, train, year=2017, first_val_id=20):
    for split, shapes, first_id in (("train", train, 0), ("val", [[(900, POLYGON)]], first_val_id)):
        files = [f"annotations/{task}_{split}{year}.json" for task in ("instances", "captions")]
        write_split(root, files, f"{split}{year}", shapes, first_id, coco_url="c", flickr_url="f")


def prepared(root, *options, status=0):
    ttig_command("prepare", "coco", "--source", root, "--out", root / "out/data", *options, status=status)
    return None if status else stored(root / "out/data")


@pytest.mark.usefixtures("english")
def test_masks_equal_pycocotools_on_real_photos(real_data, tmp_path):
    root = real_data / "coco_sample"
    ttig_command("prepare", "coco", "--source", root, "--out", tmp_path, "--size", 1000)
    classes = json.loads((tmp_path / "ttig.json").read_text())["classes"]
    for split, count in (("train", 32), ("val", 16)):
        reference, examples = COCO(root / f"annotations/instances_{split}2017.json"), stored(tmp_path, split)
        assert len(examples) == count
        for entry in reference.imgs.values():
            example, expected = examples[entry["file_name"]], np.zeros((entry["height"], entry["width"]), int)
            shapes = [
                (reference.cats[a["category_id"]]["name"], reference.annToMask(a) > 0)
                for a in reference.imgToAnns[entry["id"]]
            ]
            largest = {name: max(shape.sum() for other, shape in shapes if other == name) for name, _ in shapes}
            for name, shape in sorted(shapes, key=lambda pair: -largest[pair[0]]):
                expected[shape] = 1 + classes.index(name)
            np.testing.assert_array_equal(example.segmentation, expected)
            photo = Image.open(root / f"{split}2017" / entry["file_name"]).convert("RGB")
            assert np.abs(np.int16(example.image) - np.asarray(photo)).mean() < 8


@pytest.mark.usefixtures("toy_english")
class TestLayouts:
    def test_polygons_and_both_rle_forms_agree(self, tmp_path):
        write_official(
            tmp_path,
            [
                [(900, POLYGON)],
                [(900, RUNS)],
                [(900, COMPRESSED)],
                [(900, [[1, 1, 9, 9], *POLYGON])],
                [(0, [[1, 1]])],
                [],
            ],
        )
        examples = prepared(tmp_path)
        for number in range(6):
            np.testing.assert_array_equal(examples[f"{number}.jpg"].segmentation, SQUARE * 2 * (number < 4))
            assert len(examples[f"{number}.jpg"].captions) == 1 + number

    @pytest.mark.parametrize(
        ("options", "largest_ids"),
        [
            ([], {0: 1, 1: 2, 2: 2, 3: 0}),
            (["--empty", "drop"], {0: 1, 1: 2, 2: 2}),
            (["--categories", "zebra"], {1: 1, 2: 1}),
            (["--categories", "zebra", "--empty", "keep"], {0: 0, 1: 1, 2: 1, 3: 0}),
            (["--min-area", "100"], {0: 1, 1: 2, 2: 0, 3: 0}),
        ],
    )
    def test_choosing_objects(self, tmp_path, options, largest_ids):
        write_official(tmp_path, [[(0, POLYGON)], [(900, RUNS)], [(900, [[0, 0, 9, 0, 9, 9]])], []])
        examples = prepared(tmp_path, *options)
        del examples["20.jpg"]
        assert {int(name[0]): example.segmentation.max() for name, example in examples.items()} == largest_ids

    @pytest.mark.parametrize(
        "splits",
        [
            {
                "train/_annotations.coco.json": "train",
                "valid/_annotations.coco.json": "valid",
                "test/_annotations.coco.json": "test",
            },
            {
                "annotations/instances_Train.json": "images/Train",
                "annotations/instances_Validation.json": "images/Validation",
            },
            {"annotations/instances_default.json": "images"},
            {"result.json": "."},
        ],
    )
    def test_exports_of_labelling_tools(self, tmp_path, splits):
        for number, (file, photo_folder) in enumerate(splits.items()):
            write_split(tmp_path, [file], photo_folder, [[(0, POLYGON)]] * 3, first_id=3 * number)
        examples = prepared(tmp_path)
        assert len(examples) == 3 * min(len(splits), 2)
        assert all(np.array_equal(example.segmentation, SQUARE) for example in examples.values())

    def test_two_years_are_never_mixed(self, tmp_path, capsys):
        write_official(tmp_path, [[]] * 2, 2014)
        write_official(tmp_path, [[]] * 3, 2017)
        prepared(tmp_path, status=1)
        assert "--year" in capsys.readouterr().err
        assert len(prepared(tmp_path, "--year", "2014")) == 3

    def test_faults_are_all_named(self, tmp_path, capsys):
        shapes = [[(0, [])], [(0, RUNS | {"size": [30, 20]})], [(0, RUNS | {"counts": [5]})], [(7, POLYGON)], [], []]
        write_official(tmp_path, shapes, first_val_id=5)
        (tmp_path / "train2017/4.jpg").unlink()
        prepared(tmp_path, status=1)
        message = capsys.readouterr().err
        expected = [
            "a box is not enough",
            "its size is [30, 20]",
            "do not add up",
            "category 7",
            "4.jpg does not exist",
            "5.jpg is in both",
        ]
        assert [fault for fault in expected if fault not in message] == []
        prepared(tmp_path, "--categories", "zebras", status=1)
        assert "Did you mean 'zebra'" in capsys.readouterr().err

    def test_official_cocos_own_faults_are_counted_and_do_not_stop_it(self, tmp_path):
        write_official(tmp_path, [[], []])
        file = tmp_path / "annotations/captions_train2017.json"
        content = json.loads(file.read_text())
        file.write_text(
            json.dumps(content | {"annotations": [*content["annotations"], {"image_id": 0, "caption": " . "}]})
        )
        assert len(prepared(tmp_path)["0.jpg"].captions) == 1
        assert json.loads((tmp_path / "out/data/report.json").read_text())["left_out"] == {
            "captions with no usable word": 1
        }

    @settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
    @given(
        st.recursive(
            st.none() | st.floats() | st.integers(-5, 700) | st.text(max_size=3),
            lambda inner: st.lists(inner, max_size=8),
        )
        | st.fixed_dictionaries(
            {"size": st.just([20, 30]), "counts": st.text("0123:<PZ[", max_size=8) | st.lists(st.integers(-1, 600))}
        )
    )
    def test_any_segmentation_gives_a_mask_or_a_user_error(self, tmp_path, shape):
        write_official(tmp_path, [[(0, shape)]])
        with contextlib.suppress(UserError):
            (record,) = coco.source(epath.Path(tmp_path), coco.Options()).splits["train"]
            assert np.max(record.load().segmentation) <= 1

    def test_a_broken_download_continues(self, tmp_path, capsys):
        write_official(tmp_path / "site", [[(0, POLYGON)]] * 2, 2014)
        folders = {
            "/annotations/annotations_trainval2014.zip": "annotations",
            "/zips/val2014.zip": "val2014",
            "/zips/train2014.zip": "train2014",
        }
        requests = []

        class Site(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
                    for file in sorted((tmp_path / "site" / folders[self.path]).iterdir()):
                        archive.write(file, file.relative_to(tmp_path / "site"))
                start = int(self.headers.get("Range", "bytes=0-")[6:-1])
                requests.append((folders[self.path], start))
                self.send_response(206 if start else 200)
                self.send_header("Content-Length", str(len(buffer.getvalue()) - start))
                self.end_headers()
                self.wfile.write(buffer.getvalue()[start : 100 if len(requests) == 2 else None])

        with http.server.HTTPServer(("127.0.0.1", 0), Site) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            options = "--download", "--mirror", f"http://127.0.0.1:{server.server_port}"
            try:
                prepared(tmp_path / "coco", *options, status=1)
                assert "Rerun to continue" in capsys.readouterr().err
                assert len(prepared(tmp_path / "coco", *options)) == 3
            finally:
                server.shutdown()
        assert requests == [("annotations", 0), ("val2014", 0), ("val2014", 100), ("train2014", 0)]
        assert not list((tmp_path / "coco").glob(".*"))
