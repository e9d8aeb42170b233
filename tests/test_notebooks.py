"""Runs every cell of each notebook, with a tiny model's settings after its cell of parameters."""

import json
import os
import signal
import subprocess
import sys

import nbclient
import nbformat
import pytest
from PIL import Image

import ttig
from tests.support import FEW_LOSSES, ROOT, TINY, flags, tiny_photos, unpack_released
from ttig import notebook
from ttig.data.sources import toy

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
ONE_STEP = TINY | FEW_LOSSES | {"pretrain.steps": 1, "train.steps": 1, "generator.width": 2, "discriminator.width": 2}


def slow(test):
    return pytest.mark.slow(pytest.mark.xdist_group("notebooks")(test))


def execute(name, folder, **parameters):
    """Returns all that the cells printed, and how many pictures they showed."""
    book = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    (index,) = (index for index, cell in enumerate(book.cells) if "parameters" in cell.metadata.get("tags", []))
    assert all(f"{key} = " in book.cells[index].source for key in parameters)
    book.cells[index].source += "".join(f"\n{key} = {value!r}" for key, value in parameters.items())
    nbclient.execute(book, cwd=folder, timeout=600)
    outputs = [output for cell in book.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    text = "".join(output.get("text", "") + output.get("data", {}).get("text/markdown", "") for output in outputs)
    return text, sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_is_saved_clean_with_the_one_install_cell(path):
    def install_cell(path):
        (cell,) = (cell for cell in nbformat.read(path, 4).cells if "install" in cell.metadata.get("tags", []))
        return [line for line in cell.source.splitlines() if not line.startswith("EXTRAS")]

    book = nbformat.read(path, 4)
    nbformat.validate(book)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in book.cells)
    assert install_cell(path) == install_cell(NOTEBOOKS[0])
    assert f"test_{path.stem}" in globals()


@slow
def test_1_toy_model(tmp_path):
    text, pictures = execute("1_toy_model", tmp_path, OVERRIDES=flags(ONE_STEP | {"generator.image_size": toy.SIZE}))
    assert "On 256 unseen scenes" in text
    assert pictures == 8
    assert ttig.load(tmp_path / "quickstart/concat").config.generator.mask_fusion == "concatenation"


@slow
def test_2_paint(tmp_path):
    unpack_released(2, tmp_path)
    text, pictures = execute("2_paint", tmp_path, MODEL="model")
    assert "The demo is at http://127.0.0.1:" in text
    assert pictures == 4


@slow
def test_3_your_data(tmp_path, monkeypatch, staged):
    english = tmp_path / "taggers/averaged_perceptron_tagger_eng"  # The toy tagger stands in for it.
    english.mkdir(parents=True)
    for part, content in toy.tagger().to_json().items():
        (english / f"{english.name}.{part}.json").write_text(json.dumps(content))
    monkeypatch.setenv("NLTK_DATA", str(tmp_path))
    rows = ["image,mask,caption,split"]
    for number, scene in enumerate(toy.scene("photos", index) for index in range(24)):
        Image.fromarray(scene.render()).save(tmp_path / f"{number}.jpg")
        Image.fromarray(scene.objects).save(tmp_path / f"{number}.png")
        rows.append(f'{number}.jpg,{number}.png,"{scene.caption}",{"val" if number % 2 else "train"}')
    (tmp_path / "photos.csv").write_text("\n".join(rows))
    small = flags(tiny_photos(staged) | {"train.steps": 1})
    work = "My Drive/it's $HOME"
    text, pictures = execute(
        "3_your_data", tmp_path, WORK=work, MANIFEST="photos.csv", OVERRIDES=small, INCEPTION="none"
    )
    assert "12 training photos" in text.partition("# RefinedGAN: coco_small_fast, step 1")[2]
    assert "mask IoU" in (tmp_path / work / "model-1/README.md").read_text()
    assert pictures == 2


def test_a_failed_command_stops_the_notebook(capsys):
    with pytest.raises(ttig.UserError, match="`ttig plan` failed"):
        notebook.run("plan", "--devices", 0)
    assert "'0' is not a positive whole number" in capsys.readouterr().out


def test_an_interrupted_cell_lets_the_command_save(tmp_path):
    """A stand-in for the package, which `python -m` finds first, answers SIGTERM as training does."""
    (tmp_path / "ttig.py").write_text(
        "import signal, sys\n"
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit('saved'))\n"
        "print('training')\n"
        "signal.pause()\n"
    )
    as_a_kernel = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # Background jobs ignore it.
    )
    cell = [sys.executable, "-P", "-c", f"{as_a_kernel}; from ttig.notebook import run; run('train')"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(cell, cwd=tmp_path, start_new_session=True, **pipes) as kernel:
        assert kernel.stdout.readline() == "training\n"
        os.killpg(kernel.pid, signal.SIGINT)
        assert kernel.stdout.read() == "saved\n"
