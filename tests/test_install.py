"""Installs ttig as a user would, outside the checkout. The Git URL gives the last commit, not the working tree."""

import configparser
import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from tests.support import ROOT, unpack_released


def test_the_wheel_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {".".join(file.parent.relative_to(ROOT).parts) for file in ROOT.glob("ttig/**/__init__.py")}
    assert set(setup["options"]["packages"].split()) == found | {"ttig.presets"}


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_base_install_samples_and_the_extra_trains(source, tmp_path):
    unpack_released(2, tmp_path)
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "PYTHON"))}

    def run(program, *args, status=0):
        done = subprocess.run([program, *args], cwd=tmp_path, env=plain, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    url = "git+" + ROOT.as_uri().replace("://", "://localhost")  # Older pips want a host after "name @".
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", url)
        url = next(tmp_path.glob("ttig-*.whl")).as_uri()
    run(sys.executable, "-m", "venv", "env")

    run("env/bin/pip", "install", "--no-compile", f"ttig @ {url}")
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

    run("env/bin/pip", "install", "--no-compile", f"ttig[train] @ {url}")
    assert run("env/bin/ttig", "quickstart", "--workdir", "toy").stderr == ""
    assert json.loads((tmp_path / "toy/scores.json").read_text())["colour"] >= 0.99
    assert len(list(tmp_path.glob("env/lib/*/site-packages/ttig/demo/canvas.*"))) == 4
    assert "devices:" in run("env/bin/ttig", "doctor", "--config", "ablation:coco,no_pos").stdout
