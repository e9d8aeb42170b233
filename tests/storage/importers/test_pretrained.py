import httpx
import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import traverse_util

from ttig.errors import UserError
from ttig.models.backbones.inception import Inception
from ttig.storage.importers import pretrained


def test_inception_loads_from_a_folder_with_batch_norm_folded_in(tmp_path):
    shapes = jax.eval_shape(Inception(75).init, jax.random.key(0), np.zeros((1, 8, 8, 3)))["params"]
    tensors = {"AuxLogits.conv0.conv.weight": np.zeros(1), "fc.weight": np.zeros(1)}
    for name, leaf in traverse_util.flatten_dict(shapes, sep=".").items():
        if name.endswith(".kernel"):
            layer, (height, width, inputs, outputs) = name.removesuffix(".kernel"), leaf.shape
            tensors[f"{layer}.conv.weight"] = np.ones((outputs, inputs, height, width), np.float32)
            for part, value in {"weight": 6, "bias": 1, "running_mean": 5, "running_var": 4 - 1e-3}.items():
                tensors[f"{layer}.bn.{part}"] = np.full(outputs, value, np.float32)
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    params = pretrained.load(str(tmp_path), "inception")
    assert jax.tree.map(np.shape, params) == jax.tree.map(np.shape, shapes)
    np.testing.assert_allclose(params["Mixed_6e"]["branch7x7_2"]["kernel"], 6 / 2, rtol=1e-5)
    np.testing.assert_allclose(params["Mixed_6e"]["branch7x7_2"]["bias"], 1 - 5 * 6 / 2, rtol=1e-5)
    with pytest.raises(UserError, match="does not hold vgg weights"):
        pretrained.read(str(tmp_path), "vgg")


def test_a_folder_without_weights_names_the_setting(tmp_path):
    for source in (tmp_path, tmp_path / "missing"):
        with pytest.raises(UserError, match=r"--config\.pretrained\.vgg"):
            pretrained.read(str(source), "vgg")


@pytest.fixture
def empty_cache_and_no_network(monkeypatch, tmp_path):
    def break_off(*_, **__):
        raise httpx.ReadTimeout("timed out")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", break_off)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))


def test_a_network_that_was_downloaded_before_is_not_asked_for_again(empty_cache_and_no_network, tmp_path):
    repository, commit = tmp_path / "models--facebook--dinov2-small", "a" * 40
    cached = repository / "snapshots" / commit / "model.safetensors"
    for path in (cached, repository / "refs" / "main"):
        path.parent.mkdir(parents=True)
        path.write_text(commit)
    assert str(pretrained.locate("facebook/dinov2-small", "dinov2")) == str(cached)


def test_a_download_that_breaks_off_names_the_model_and_the_way_to_work_offline(empty_cache_and_no_network):
    with pytest.raises(UserError, match=r"(?s)dinov2 weights from 'facebook/dinov2-small'.*timed out.*`ttig stage`"):
        pretrained.read("facebook/dinov2-small", "dinov2")
