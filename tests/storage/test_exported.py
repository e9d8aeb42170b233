import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ttig

FILES = ("tagger.json", "vocabulary.json", "text_encoder.safetensors", "generator.safetensors")


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained / "model", tmp_path / "model")


def edit_metadata(folder, change):
    metadata = json.loads((folder / "ttig.json").read_text())
    change(metadata)
    (folder / "ttig.json").write_text(json.dumps(metadata))


def test_a_run_is_not_a_model(trained):
    with pytest.raises(ttig.UserError, match=r"written by `ttig train`.*`ttig export`"):
        ttig.load(trained / "run")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", ["ttig.json", *FILES])
def test_a_missing_or_cut_file_is_named(folder, name, version):
    edit_metadata(folder, lambda metadata: metadata.update(format_version=version))
    for content in ((folder / name).read_bytes()[:-9], b"7"):
        (folder / name).write_bytes(content)
        with pytest.raises(ttig.UserError, match=f"{name} is damaged"):
            ttig.load(folder)
    (folder / name).unlink()
    with pytest.raises(ttig.UserError, match=f"{name} is missing|has no {name}"):
        ttig.load(folder)


@given(st.sampled_from(FILES), st.integers(0, 10**6))
def test_one_flipped_bit_is_noticed(trained, tmp_path_factory, name, bit):
    folder = shutil.copytree(trained / "model", tmp_path_factory.mktemp("flipped"), dirs_exist_ok=True)
    content = bytearray((folder / name).read_bytes())
    content[bit // 8 % len(content)] ^= 1 << bit % 8
    (folder / name).write_bytes(content)
    with pytest.raises(ttig.UserError, match=f"{name} is damaged"):
        ttig.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda metadata: metadata.update(format_version=99), "model has format version 99"),
        (lambda metadata: metadata.pop("config"), r"ttig.json is damaged \(it has no 'config'\)"),
        (lambda metadata: metadata["config"]["generator"].update(width=5), "ttig.json is damaged, edited"),
    ],
)
def test_a_newer_or_edited_metadata_is_refused(folder, change, message):
    edit_metadata(folder, change)
    with pytest.raises(ttig.UserError, match=message):
        ttig.load(folder)


def test_new_line_ends_and_an_edited_card_do_no_harm(folder):
    for file in folder.glob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    (folder / "README.md").write_text("Mine.")
    assert ttig.load(folder).size == 16
