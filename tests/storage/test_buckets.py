"""Our own path handling, on a stand-in bucket. Orbax and TensorFlow's summary writer have their own drivers."""

import contextlib
import os
import pwd
import sys

import fsspec
import gcsfs
import google.auth
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from etils import epath
from etils.epath import backend, gpath
from PIL import Image

import ttig
from tests.support import TINY_FLAGS, stored, ttig_command
from ttig import config
from ttig.storage import checkpoints, files
from ttig.storage.importers import pretrained
from ttig.training import summaries

BUCKET = "az://bucket"


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """Serves BUCKET from a folder. Anything that bypasses epath misses it, and it cannot rename."""
    root = tmp_path / "bucket"
    root.mkdir()

    def local(path):
        return os.fspath(path).replace(BUCKET, str(root))

    class StandIn:
        def __getattr__(self, name):
            assert name not in ("rename", "replace")
            return lambda *args, **kwargs: getattr(backend.os_backend, name)(*map(local, args), **kwargs)

    stand_in, folder, writer = StandIn(), checkpoints._folder, summaries.metric_writers.SummaryWriter
    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: False)
    monkeypatch.setattr(gpath, "_GCS_BACKENDS", {stand_in})
    monkeypatch.setitem(gpath._PREFIX_TO_BACKEND, "az", stand_in)
    monkeypatch.setattr(checkpoints, "_folder", lambda workdir: epath.Path(local(folder(workdir))))
    monkeypatch.setattr(summaries.metric_writers, "SummaryWriter", lambda path: writer(local(path)))
    (tmp_path / "cwd").mkdir()
    with contextlib.chdir(tmp_path / "cwd"):
        yield root
    assert not list((tmp_path / "cwd").iterdir())


@pytest.mark.thorough
def test_every_command_works_in_a_bucket(bucket, trained):
    data, encoders, run, model = (f"{BUCKET}/{name}" for name in ("data", "encoders", "run", "model"))
    ttig_command("prepare", "toy", "--out", data, "--train-scenes", 200, "--val-scenes", 12)
    ttig_command("inspect", data, *TINY_FLAGS)
    ttig_command("pretrain", "--data", data, "--workdir", encoders, *TINY_FLAGS)
    ttig_command("train", "--data", data, "--encoders", encoders, "--workdir", run, "--profile", *TINY_FLAGS)
    ttig_command("evaluate", "--workdir", run, "--inception", "none", "--cache", f"{BUCKET}/cache")
    ttig_command("compare", run)
    ttig_command("export", "--workdir", run, "--step", "best", "--out", model)
    Image.new("1", (9, 9), 1).save(bucket / "mask.png")
    ttig_command("sample", "--model", model, "--mask", f"{BUCKET}/mask.png", "--caption", "kite", "--out", f"{run}.png")
    expected = ttig.load(trained / "model").generate(bucket / "mask.png", "kite")
    np.testing.assert_array_equal(Image.open(bucket / "run.png"), expected)
    assert (bucket / "run/checkpoints/4").is_dir()
    assert list(bucket.glob("run/summaries/plugins/profile/*/*"))


def test_staged_weights_equal_their_source(bucket, tmp_path):
    rng = np.random.default_rng(0)
    vgg = {f"features.{n}.{part}": rng.random((2, 3, 4, 5)) for n in (0, 2, 5, 7, 10) for part in ("weight", "bias")}
    source = vgg | {
        "Mixed_7c.branch_pool.conv.weight": rng.random(1),
        "encoder.layer.11.layer_scale2.lambda1": rng.random(1),
    }
    safetensors.numpy.save_file(source, tmp_path / "model.safetensors")
    sources = [f"--config.pretrained.{network}={tmp_path}" for network in config.defaults().pretrained]
    ttig_command("stage", "--out", f"{BUCKET}/weights", *sources)
    np.testing.assert_equal(pretrained.read(f"{BUCKET}/weights/vgg", "vgg"), pretrained.read(str(tmp_path), "vgg"))
    assert len(safetensors.numpy.load_file(bucket / "weights/vgg/model.safetensors")) == 8


def test_a_refusal_through_tensorflow_is_a_message(trained, tmp_path, monkeypatch, capsys):
    def refuse(*_, **__):
        raise tf.errors.PermissionDeniedError(None, None, "Error executing an HTTP request: HTTP response code 403")

    refusing = type("Refusing", (), {"__getattr__": lambda self, name: refuse})
    monkeypatch.setattr(backend._TfBackend, "gfile", refusing())
    ttig_command("export", "--workdir", trained / "run", "--out", "az://bucket/model", status=1)
    assert capsys.readouterr().err == "ttig: Error executing an HTTP request: HTTP response code 403.\n"
    with pytest.raises(ttig.UserError, match=r"Cannot write az://bucket/file: .* 403"):
        files.write(epath.Path("az://bucket/file"), b"")


@pytest.mark.parametrize(
    "error",
    [gcsfs.retry.HttpError({"code": 401, "message": "Log in"}), google.auth.exceptions.RefreshError("Log in")],
)
def test_a_refusal_through_gcsfs_is_a_message(error, monkeypatch, capsys):
    def refuse(*_):
        raise error

    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: False)
    monkeypatch.setattr(backend.fsspec_backend, "fs", refuse)
    ttig_command("export", "--workdir", "gs://bucket/run", "--out", "model", status=1)
    assert capsys.readouterr().err.startswith("ttig: Log in")


def test_the_base_install_names_the_extra_for_buckets(monkeypatch):
    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: False)
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    monkeypatch.setattr(backend.fsspec_backend, "fs", lambda _: fsspec.get_filesystem_class("gs"))
    with pytest.raises(ttig.UserError, match=r"needs gcsfs.*\[buckets\]"):
        ttig.load("gs://bucket/model")


def test_prepare_works_for_a_user_with_no_name(tmp_path, monkeypatch):
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    ttig_command("prepare", "toy", "--out", tmp_path / "data", "--train-scenes", 9, "--val-scenes", 3)
    assert len(stored(tmp_path / "data", "train")) == 9
