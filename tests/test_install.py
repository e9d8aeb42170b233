"""Installs ttig as a user would, outside the checkout. The Git URL gives the last commit, not the working tree."""

import configparser
import json
import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from tests.support import ONE_TOY_STEP, ROOT, flags, unpack_released

SERVE_THE_DEMO = """
import socket, urllib.request, ttig, ttig.demo
with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
ttig.demo.launch(ttig.load("flowers"), port=port)
assert b"gradio" in urllib.request.urlopen(f"http://127.0.0.1:{port}").read()
"""


def runner(folder):
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "PYTHON"))}

    def run(program, *args, status=0):
        done = subprocess.run([program, *args], cwd=folder, env=plain, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


def test_the_wheel_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {".".join(file.parent.relative_to(ROOT).parts) for file in ROOT.glob("ttig/**/__init__.py")}
    assert set(setup["options"]["packages"].split()) == found | {"ttig.presets"}


@pytest.mark.install
@pytest.mark.xdist_group("quickstart")
def test_a_wheel_samples_and_the_git_url_with_the_extra_trains(tmp_path, quickstart):
    unpack_released(2, tmp_path)
    run = runner(tmp_path)
    url = "git+" + ROOT.as_uri().replace("://", "://localhost")  # Older pips want a host after "name @".
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", url)
    run(sys.executable, "-m", "venv", "env")

    run("env/bin/pip", "install", "--no-compile", next(tmp_path.glob("ttig-*.whl")))
    assert "tensorflow" not in run("env/bin/pip", "freeze").stdout
    Image.new("1", (8, 8), 1).save(tmp_path / "mask.png")
    (tmp_path / "list.csv").write_text("mask,caption\nmask.png,a ball")
    for inputs in (
        ("--mask", "mask.png", "--caption", "a ball", "--out", "one.png"),
        ("--manifest", "list.csv", "--out", "all"),
    ):
        assert run("env/bin/ttig", "sample", "--model", "model", *inputs).stderr == ""
    assert (tmp_path / "one.png").read_bytes() == (tmp_path / "all/00001.png").read_bytes()
    assert '".[train]"' in run("env/bin/ttig", "quickstart", "--workdir", "toy", status=1).stderr
    assert '".[demo]"' in run("env/bin/ttig", "demo", "--model", "model", status=1).stderr

    run("env/bin/ttig", "sample", "--mask", "mask.png", "--caption", "a red rose", "--out", "rose.png")
    assert Image.open(tmp_path / "rose.png").size == (128, 128)

    run("env/bin/pip", "uninstall", "--yes", "ttig")
    run("env/bin/pip", "install", "--no-compile", f"ttig[train] @ {url}")
    assert run("env/bin/ttig", "quickstart", "--workdir", "new", *flags(ONE_TOY_STEP)).stderr == ""
    shutil.copytree(quickstart, tmp_path / "toy")  # Training it a second time would take CI past its limit.
    (tmp_path / "toy/scores.json").unlink()
    assert run("env/bin/ttig", "quickstart", "--workdir", "toy").stderr == ""
    assert json.loads((tmp_path / "toy/scores.json").read_text())["colour"] >= 0.99
    assert len(list(tmp_path.glob("env/lib/*/site-packages/ttig/demo/canvas.*"))) == 4
    assert "devices:" in run("env/bin/ttig", "doctor", "--config", "ablation:coco,no_pos").stdout


@pytest.mark.install
def test_on_python_3_15_the_base_install_paints_and_training_names_the_cause(tmp_path):
    python = shutil.which("python3.15")
    if not python or subprocess.run([python, "-V"], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("needs python3.15 on the PATH")
    Image.new("1", (8, 8), 1).save(tmp_path / "mask.png")
    run = runner(tmp_path)
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "quickstart"))
    run(python, "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-compile", f"{source}[train,demo]")
    inputs = "--mask", "mask.png", "--caption", "a red rose"
    assert run("env/bin/ttig", "sample", *inputs, "--out", "red.png").stderr == ""
    assert run("env/bin/ttig", "edit", *inputs, "--new-caption", "a blue rose", "--out", "blue.png").stderr == ""
    assert (tmp_path / "red.png").read_bytes() != (tmp_path / "blue.png").read_bytes()
    run("env/bin/python", "-c", SERVE_THE_DEMO)
    assert "no build for Python 3.15" in run("env/bin/ttig", "quickstart", "--workdir", "toy", status=1).stderr


def test_without_its_python_the_set_up_stops_at_once_and_says_how_to_get_it(tmp_path):
    for program in ("bash", "dirname"):
        (tmp_path / program).symlink_to(shutil.which(program))
    done = subprocess.run([ROOT / "launch/venv.sh", tmp_path / "env"], env={"PATH": tmp_path}, capture_output=True)
    assert done.returncode == 1
    assert b"needs Python 3.14" in done.stderr
    assert b"install uv" in done.stderr
