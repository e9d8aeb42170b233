"""`ttig sample --manifest`."""

import json

import numpy as np
import pytest
from etils import epath
from PIL import Image

import ttig
from tests.support import ttig_command
from ttig.sampling.model import Model
from ttig.storage import files

MASKS = {"a.png": np.tri(20, dtype=bool), "masks/b.png": np.eye(9, 30, dtype=bool)}


@pytest.fixture
def sample(trained, tmp_path, monkeypatch, capsys):
    """Runs the command on a manifest's text, and returns what it wrote to stderr."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in/masks").mkdir(parents=True)
    for name, mask in MASKS.items():
        Image.fromarray(mask).save(tmp_path / "in" / name)

    def sample(text, *extra, out="out", status=0):
        (tmp_path / "in/list.csv").write_text(text)
        ttig_command(
            "sample", "--model", trained / "model", "--manifest", "in/list.csv", "--out", out, *extra, status=status
        )
        return capsys.readouterr().err

    return sample


def test_each_row_equals_the_single_call(sample, trained, tmp_path):
    rows = [(list(MASKS)[n % 2], f"a huge {'red' if n % 3 else 'blue'} ball", n or None) for n in range(19)]
    lines = [json.dumps({"mask": mask, "caption": caption, "seed": seed}) for mask, caption, seed in rows]
    sample("\n".join(lines), "--seed", 77, "--truncation", 0.5, "--sheet", "sheet.png")
    model = ttig.load(trained / "model")
    for number, (mask, caption, seed) in enumerate(rows, start=1):
        expected = model.generate(MASKS[mask], caption, seed or 77, truncation=0.5)
        np.testing.assert_array_equal(Image.open(f"out/{number:05d}.png"), expected)
    index = list(map(json.loads, (tmp_path / "out/samples.jsonl").read_text().splitlines()))
    assert [line["seed"] for line in index] == [77, *range(1, 19)]
    assert index[0]["words"] == "kept: blue ball; filtered: a; unknown: huge"
    sheet = Image.open("sheet.png")
    assert sheet.width // 128 == 8
    assert sheet.height > 5 * 128


def test_a_spreadsheets_manifest_with_names(sample, tmp_path):
    sample("My list\n\nImage;Caption;MASK;Seed;Out\nx.jpg;a ball;masks\\b.png;7.0;one\n;a box;a.png;;v1.2.JPG\n")
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["one.png", "samples.jsonl", "v1.2.JPG"]
    assert Image.open("out/v1.2.JPG").format == "JPEG"


def test_every_fault_is_named_and_nothing_is_written(sample, tmp_path):
    rows = ["a.png,ball,,Same", "gone.png,ball", "a.png,the", "a.png,ball,1.5", "a.png,ball,4294967296"]
    rows += ["a.png,ball,,../up.png", "a.png,ball,,same.png"]
    faults = sample("\n".join(["mask,caption,seed,out", *rows]), status=1).splitlines()
    causes = ["gone.png does not exist", "no usable word", "'1.5'", "seed=4294967296", "without a folder", "line 2"]
    for line, (fault, cause) in enumerate(zip(faults[:-1], causes, strict=True), start=3):
        assert f"line {line}: " in fault
        assert cause in fault
    assert "no rows" in sample("mask,caption\n", status=1)
    assert "End it in .png" in sample("mask,caption\na.png,ball", "--sheet", "sheet", status=1)
    assert "or --manifest" in sample("", "--caption", "ball", status=1)
    assert [file.name for file in tmp_path.iterdir()] == ["in"]


def test_a_file_is_replaced_only_if_asked_and_an_input_never(sample, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/00002.png").write_text("mine")
    (tmp_path / "sheet.png").write_text("mine")
    text = "mask,caption\na.png,ball\na.png,box"
    assert "00002.png already exists" in sample(text, status=1)
    assert "sheet.png already exists" in sample(text, "--sheet", "sheet.png", out="new", status=1)
    assert [file.read_text() for file in (tmp_path / "out").iterdir()] == ["mine"]
    sample(text, "--overwrite")
    assert Image.open("out/00002.png").size == (16, 16)

    (tmp_path / "link").symlink_to("in")
    assert "one of the inputs" in sample("mask,caption,out\na.png,ball,a", "--overwrite", out="link", status=1)
    np.testing.assert_array_equal(Image.open("in/a.png"), MASKS["a.png"])


def test_an_interrupted_overwrite_leaves_no_index_of_the_old_pictures(sample, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    sample("mask,caption\na.png,a red ball")
    monkeypatch.setattr(Model, "generate", interrupt)
    sample("mask,caption\na.png,a blue ball", "--overwrite", status=130)
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["00001.png"]


def test_two_commands_cannot_write_into_one_folder(sample, tmp_path):
    (tmp_path / "out").mkdir()
    with files.alone_in(epath.Path(tmp_path / "out")):
        assert "Another command" in sample("mask,caption\na.png,a red ball", "--overwrite", status=1)
    assert not list((tmp_path / "out").iterdir())


def test_a_name_of_dots_is_refused_before_anything_is_written(sample, tmp_path):
    assert "line 3: out is '..'" in sample("mask,caption,out\na.png,a ball,fine\na.png,a ball,..", status=1)
    assert not (tmp_path / "out").exists()
