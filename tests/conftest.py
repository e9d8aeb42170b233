"""Fixtures for the whole suite, which runs on four CPU devices and reaches no other machine."""

import os
import subprocess
from pathlib import Path

os.environ["NO_GCE_CHECK"] = "true"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import hypothesis
import jax
import nltk
import pytest

from tests import compiling, towers
from tests.support import ROOT, TINY_FLAGS, ttig_command
from ttig.data.sources import toy
from ttig.text.tagging import Tagger

jax.config.update("jax_num_cpu_devices", 4)
compiling.remember_programs()
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest tests go first, or one worker would be left with them while the other idles."""
    items.sort(key=lambda item: not (item.path.name == "test_preemption.py" and item.get_closest_marker("thorough")))


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TTIG_PRETRAINED", str(towers.write_vgg(tmp_path_factory.mktemp("copies") / "vgg").parent))
        yield


@pytest.fixture(autouse=True)
def no_tagger_download(monkeypatch):
    monkeypatch.setattr(nltk, "download", lambda *args, **kwargs: False)


@pytest.fixture(scope="session")
def real_data():
    """A folder with coco_sample, captions.json, label_maps and nltk_data."""
    folder = Path(os.environ.get("TTIG_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "coco_sample").is_dir():
        pytest.skip("needs real COCO files; set TTIG_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def english(real_data):
    nltk.data.path.append(str(real_data / "nltk_data"))
    return Tagger.english()


@pytest.fixture
def toy_english(monkeypatch):
    """Stands the toy tagger in for NLTK's, so that tests of photos need no outside file."""
    monkeypatch.setattr(Tagger, "english", toy.tagger)


@pytest.fixture(scope="session")
def staged(tmp_path_factory):
    """A folder as `ttig stage` writes it for the photo recipe, with random weights."""
    folder = tmp_path_factory.mktemp("staged")
    towers.write_resnet18(folder / "resnet18")
    towers.write_vgg(folder / "vgg")
    towers.write_minilm(folder / "minilm")
    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A folder with the data, encoders, run and model of a few tiny steps. Tests must not change it."""
    root = tmp_path_factory.mktemp("trained")
    shared = ["--data", root / "data", *TINY_FLAGS]
    ttig_command("prepare", "toy", "--out", root / "data", "--train-scenes", 200, "--val-scenes", 12)
    ttig_command("pretrain", "--workdir", root / "encoders", *shared)
    ttig_command("train", "--workdir", root / "run", "--encoders", root / "encoders", *shared)
    ttig_command("export", "--workdir", root / "run", "--out", root / "model")
    return root


@pytest.fixture(scope="session")
def quickstart(tmp_path_factory):
    """The folder that the README's first command leaves. It must run without a word on stderr."""
    folder = tmp_path_factory.mktemp("readme") / "quickstart"
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "MAKE"))}
    command = ["make", "quickstart", f"WORKDIR={folder}"]
    done = subprocess.run(command, cwd=ROOT, env=plain, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return folder
