"""Our frozen networks against PyTorch's, with the real weights. `make test-oracles` installs what these need."""

import jax
import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from tests.support import random_params
from ttig import config
from ttig.models.inception import Inception
from ttig.models.text_encoder import TextEncoder
from ttig.models.vgg import Vgg
from ttig.storage import pretrained

torchvision = pytest.importorskip("torchvision", reason="run `make test-oracles`")
torch = pytest.importorskip("torch")
safetensors_torch = pytest.importorskip("safetensors.torch")

SOURCES = config.defaults().pretrained
IMAGES = np.random.default_rng(0).uniform(-1, 1, (2, 64, 64, 3)).astype(np.float32)


def weights_of(source):
    return safetensors_torch.load_file(hf_hub_download(source, "model.safetensors"))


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
    params = pretrained.inception(pretrained.read(SOURCES.inception, "inception"))
    grid, pooled, _ = jax.jit(Inception(size).apply)({"params": params}, IMAGES)
    assert_matches(grid, seen["Mixed_6e"])
    assert_matches(pooled, seen["avgpool"].flatten(1))


def test_vgg():
    network = torchvision.models.vgg16().features[:9]
    weights = weights_of(SOURCES.vgg)
    network.load_state_dict({key: weights[f"features.{key}"] for key in network.state_dict()})
    preset = torchvision.models.VGG16_Weights.IMAGENET1K_V1.transforms()
    x = torchvision.transforms.Normalize(preset.mean, preset.std)(torch.tensor(IMAGES).movedim(-1, 1) / 2 + 0.5)
    assert_matches(Vgg().apply({"params": pretrained.vgg(pretrained.read(SOURCES.vgg, "vgg"))}, IMAGES), network(x))


def test_bilstm():
    word_ids = np.array([[3, 1, 4, 1, 5], [9, 2, 0, 0, 0], [6, 0, 0, 0, 0]])
    encoder = TextEncoder(vocabulary_size=10, embedding_width=7, width=8)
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
