"""Runs every cell of each notebook, with a tiny model's settings, in an environment that starts as Colab's does."""

import json
import os
import shutil
import signal
import subprocess
import sys
import types

import nbclient
import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from PIL import Image

import ttig
from tests.support import ONE_TOY_STEP, ROOT, tiny_photos
from ttig import notebook
from ttig.data.sources import toy

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
# From googlecolab/backend-info, October 2026. pip keeps each of these unless ttig needs a newer one.
COLABS_PYTHON = "3.13"
COLABS_PACKAGES = """
    numpy==2.1.3 scipy==1.16.3 jax==0.11.1 jaxlib==0.11.1 flax==0.11.2 optax==0.2.8 orbax-checkpoint==0.12.8
    etils==1.14.0 pillow==11.3.0 matplotlib==3.10.0 nltk==3.9.1 huggingface_hub==1.33.0 tqdm==4.67.3 protobuf==6.33.6
    ipykernel==6.17.1 ipython==7.34.0 ipywidgets==7.7.1
"""
AS_IN_COLAB = "import sys, types, numpy; sys.modules['google.colab'] = types.ModuleType('google.colab')"
# No command that the kernel starts can have its accelerator.
HOLD_THE_TPU = "import os, jax; jax.devices(); os.environ['JAX_PLATFORMS'] = 'tpu'"


def slow(test):
    return pytest.mark.slow(pytest.mark.xdist_group("notebooks")(test))


def tagged(book, tag):
    (cell,) = (cell for cell in book.cells if tag in cell.metadata.get("tags", []))
    return cell


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """The name of a kernel into which a notebook has installed ttig. Without Colab's Python, that of these tests."""
    folder = tmp_path_factory.mktemp("colab")
    make_venv = ["env", f"PYENV_VERSION={COLABS_PYTHON}", f"python{COLABS_PYTHON}", "-m", "venv", folder]
    if subprocess.run(make_venv).returncode:
        yield "python3"
        return
    subprocess.run([folder / "bin/pip", "install", "--no-compile", *COLABS_PACKAGES.split()], check=True)
    subprocess.run([folder / "bin/python", "-m", "ipykernel", "install", "--sys-prefix", "--name=colab"], check=True)
    source = shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "quickstart"))
    install = tagged(nbformat.read(NOTEBOOKS[0], 4), "install")
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(AS_IN_COLAB), install])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(folder / "share/jupyter"))
        patch.setenv("PIP_NO_COMPILE", "0")  # pip reads its negative options inversely.
        with pytest.raises(nbclient.exceptions.CellExecutionError, match=r"SystemExit.*Restart session"):
            nbclient.execute(book, cwd=source / "notebooks", kernel_name="colab", timeout=900)
        assert "Successfully installed" in "".join(output.get("text", "") for output in install.outputs)
        yield "colab"


@pytest.fixture
def execute(kernel, tmp_path):
    def run(name, **parameters):
        """Returns all that the cells printed, and how many pictures they showed."""
        book = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
        cell = tagged(book, "parameters")
        assert all(f"{key} = " in cell.source for key in parameters)
        cell.source = "\n".join([cell.source, *(f"{k} = {v!r}" for k, v in parameters.items()), HOLD_THE_TPU])
        nbclient.execute(book, cwd=tmp_path, kernel_name=kernel, timeout=600)
        outputs = [output for cell in book.cells for output in cell.get("outputs", [])]
        assert [output.text for output in outputs if output.get("name") == "stderr"] == []
        text = "".join(output.get("text", "") + output.get("data", {}).get("text/markdown", "") for output in outputs)
        return text, sum("image/png" in output.get("data", {}) for output in outputs)

    return run


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_is_saved_clean_with_the_one_install_cell(path):
    book = nbformat.read(path, 4)
    nbformat.validate(book)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in book.cells)
    assert tagged(book, "install").source == tagged(nbformat.read(NOTEBOOKS[0], 4), "install").source
    assert f"test_{path.stem}" in globals()


@slow
def test_3_toy_model(execute, tmp_path):
    text, pictures = execute("3_toy_model", OVERRIDES=ONE_TOY_STEP)
    assert "compiling the step for 1 × cpu" in text
    assert pictures == 8
    assert ttig.load(tmp_path / "toy/concat").config.generator.mask_fusion == "concatenation"


@slow
def test_1_paint(execute):
    text, pictures = execute("1_paint")
    assert "The demo is at http://127.0.0.1:" in text
    assert pictures == 5


@slow
def test_2_your_data(execute, tmp_path, monkeypatch, staged):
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
    small = json.loads(json.dumps(tiny_photos(staged) | {"train.steps": 1}, default=str))
    work = "My Drive/it's $HOME"
    text, pictures = execute("2_your_data", WORK=work, MANIFEST="photos.csv", OVERRIDES=small, INCEPTION="none")
    assert "12 training photos" in text.partition("# RefinedGAN: coco_small_fast, step 1")[2]
    assert "mask IoU" in (tmp_path / work / "model-1/README.md").read_text()
    assert pictures == 2


@pytest.mark.parametrize(
    ("installed", "extras"),
    [([], "train,demo"), (["jax-cuda13-plugin"], "train,demo,cuda"), (["libtpu"], "train,demo,tpu")],
)
def test_the_accelerators_plugin_is_upgraded_with_jax(installed, extras, monkeypatch):
    def pip(_, line):
        asked.append(line.format(**names))
        present.append("ttig")

    asked, present = [], list(installed)
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [name in present])
    names = {"get_ipython": lambda: types.SimpleNamespace(run_line_magic=pip)}
    exec(TransformerManager().transform_cell(tagged(nbformat.read(NOTEBOOKS[0], 4), "install").source), names)
    (line,) = asked
    assert line.startswith(f'install "ttig[{extras}] @ file://')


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
