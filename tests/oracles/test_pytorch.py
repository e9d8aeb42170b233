"""Our frozen networks against PyTorch's, with the real weights. `make test-oracles` installs what these need."""

import jax
import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from tests.support import random_params
from ttig import config
from ttig.models.backbones.dinov2 import Dinov2
from ttig.models.backbones.inception import Inception
from ttig.models.backbones.resnet import ResNet18
from ttig.models.backbones.vgg import Vgg
from ttig.models.text_encoders.lstm import BiLstm
from ttig.storage.importers import pretrained

torchvision = pytest.importorskip("torchvision", reason="run `make test-oracles`")
torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")
safetensors_torch = pytest.importorskip("safetensors.torch")

SOURCES = config.defaults().pretrained
IMAGES = np.random.default_rng(0).uniform(-1, 1, (2, 64, 64, 3)).astype(np.float32)


def weights_of(source):
    return safetensors_torch.load_file(hf_hub_download(source, "model.safetensors"))


def as_imagenet(size):
    preset = torchvision.models.VGG16_Weights.IMAGENET1K_V1.transforms()
    resized = torch.nn.functional.interpolate(torch.tensor(IMAGES).movedim(-1, 1), size, mode="bilinear")
    return torchvision.transforms.Normalize(preset.mean, preset.std)(resized / 2 + 0.5)


def assert_matches(ours, theirs):
    theirs = theirs.detach().movedim(1, -1).numpy()
    assert theirs.std() > 0.01
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


@pytest.mark.parametrize("size", [107, 299])
def test_inception(size):
    network = torchvision.models.inception_v3(init_weights=False, aux_logits=False).eval()
    network.load_state_dict({k: v for k, v in weights_of(SOURCES.inception).items() if not k.startswith("Aux")})
    seen = {}
    for name in ("Mixed_6e", "avgpool"):
        getattr(network, name).register_forward_hook(lambda _, __, out, name=name: seen.update({name: out}))
    network(torch.nn.functional.interpolate(torch.tensor(IMAGES).movedim(-1, 1), size, mode="bilinear"))
    params = pretrained.load(SOURCES.inception, "inception")
    grid, pooled, _ = jax.jit(Inception(size).apply)({"params": params}, IMAGES)
    assert_matches(grid, seen["Mixed_6e"])
    assert_matches(pooled, seen["avgpool"].flatten(1))


def test_vgg():
    network = torchvision.models.vgg16().features[:9]
    weights = weights_of(SOURCES.vgg)
    network.load_state_dict({key: weights[f"features.{key}"] for key in network.state_dict()})
    params = pretrained.load(SOURCES.vgg, "vgg")
    assert_matches(Vgg().apply({"params": params}, IMAGES).grid, network(as_imagenet(64)))


@pytest.mark.parametrize("size", [96, 224])
def test_resnet18(size):
    network = timm.create_model(f"hf-hub:{SOURCES.resnet18}", pretrained=True, features_only=True).eval()
    maps = jax.jit(ResNet18(size).apply)({"params": pretrained.load(SOURCES.resnet18, "resnet18")}, IMAGES)
    for ours, theirs in zip(maps.pyramid, network(as_imagenet(size))[1:], strict=True):
        assert_matches(ours, theirs)


@pytest.mark.parametrize("size", [112, 224])
def test_dinov2(size):
    theirs = transformers.AutoModel.from_pretrained(SOURCES.dinov2).eval()(as_imagenet(size), output_hidden_states=True)
    ours = jax.jit(Dinov2(size).apply)({"params": pretrained.load(SOURCES.dinov2, "dinov2")}, IMAGES)
    assert_matches(ours.pooled, theirs.pooler_output)
    for found, tokens in zip(ours.pyramid, [*theirs.hidden_states[3:12:3], theirs.last_hidden_state], strict=True):
        assert_matches(found.reshape(2, -1, 384), tokens[:, 1:].mT)


def test_minilm():
    words = ["red", "apricot", "stamens", "café", "bell-shaped", "花"]
    pieces = transformers.AutoTokenizer.from_pretrained(SOURCES.minilm)(words, padding=True, return_tensors="pt")
    states = transformers.AutoModel.from_pretrained(SOURCES.minilm).eval()(**pieces).last_hidden_state
    expected = torch.nn.functional.normalize((states * pieces.attention_mask[..., None]).sum(1))
    assert_matches(pretrained.language(SOURCES.minilm, "minilm").meanings(words), expected)


def test_bilstm():
    word_ids = np.array([[3, 1, 4, 1, 5], [9, 2, 0, 0, 0], [6, 0, 0, 0, 0]])
    encoder = BiLstm(vocabulary_size=10, embedding_width=7, width=8)
    params, state = random_params(encoder, word_ids), {}
    for direction, suffix in (("forward", "l0"), ("backward", "l0_reverse")):
        cell = params[direction]
        for side in "ih":
            state[f"weight_{side}h_{suffix}"] = np.vstack([cell[side + gate]["kernel"].T for gate in "ifgo"])
        state[f"bias_hh_{suffix}"] = np.concatenate([cell["h" + gate]["bias"] for gate in "ifgo"])
        state[f"bias_ih_{suffix}"] = np.zeros(16, np.float32)
    lstm = torch.nn.LSTM(7, 4, batch_first=True, bidirectional=True)
    lstm.load_state_dict({key: torch.tensor(value) for key, value in state.items()})
    embedded = torch.tensor(params["embedding"]["embedding"][word_ids])
    packed, (finals, _) = lstm(torch.nn.utils.rnn.pack_padded_sequence(embedded, [5, 2, 1], batch_first=True))
    words, _ = torch.nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)
    text = encoder.apply({"params": params}, word_ids)
    assert_matches(text.words, words.mT)
    assert_matches(text.sentence, torch.cat(list(finals), dim=1))
