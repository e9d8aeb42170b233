"""Our scores against torch-fidelity's, and the import of AttnGAN's encoders against PyTorch's forward pass."""

import os
import pickle
import types

import jax
import numpy as np
import pytest
import safetensors.numpy
from etils import epath
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

from tests.support import ttig_command
from ttig import config
from ttig.evaluation.classifier import Classifier
from ttig.evaluation.judge import Judge
from ttig.evaluation.scores import SCORES, Block
from ttig.metrics import distributions
from ttig.segmentation.features import FeatureNetwork

torch_fidelity = pytest.importorskip("torch_fidelity", reason="run `make test-oracles`")
torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")

SOURCE = config.defaults().pretrained.inception


@pytest.fixture(scope="module")
def photos(real_data):
    files = sorted((real_data / "coco_sample").glob("*/*.jpg"))
    return np.stack([ImageOps.fit(Image.open(file).convert("RGB"), (128, 128)) for file in files])


def torchvision_inception():
    network = torchvision.models.inception_v3(init_weights=False, aux_logits=False).eval().requires_grad_(False)
    weights = safetensors.numpy.load_file(hf_hub_download(SOURCE, "model.safetensors"))
    network.load_state_dict({key: torch.tensor(weights[key]) for key in network.state_dict()})
    return network


def pooled(network, pixels):
    head, network.fc = network.fc, torch.nn.Identity()
    features = network(torch.nn.functional.interpolate(pixels / 127.5 - 1, 299, mode="bilinear"))
    network.fc = head
    return features


def of_2015(file):
    """torch-fidelity's network, with torchvision's convolutions and a random head, as the real file is not at hand."""
    cls = torch_fidelity.FeatureExtractorInceptionV3
    state = torchvision_inception().state_dict()
    generator = torch.Generator().manual_seed(0)
    state |= {"fc.weight": 0.1 * torch.randn(1008, 2048, generator=generator), "fc.bias": torch.linspace(-9, 9, 1008)}
    torch.save(state, file, _use_new_zipfile_serialization=False)
    return cls("2015", ["2048", "logits_unbiased"], feature_extractor_weights_path=str(file))


@pytest.mark.parametrize("name", ["inception-torchvision", "inception-2015"])
def test_features_and_scores_equal_torch_fidelitys(name, photos, tmp_path):
    pixels = torch.tensor(photos).movedim(-1, 1)
    if name == "inception-2015":
        theirs, logits = of_2015(tmp_path / "weights.pth")(pixels)
        classifier = Classifier.load(str(tmp_path / "weights.pth"))
    else:
        network, classifier = torchvision_inception(), Classifier.load(SOURCE)
        theirs = pooled(network, pixels)
        logits = network.fc(theirs)
    assert classifier.describe()["network"] == name
    features = jax.jit(classifier.features)
    ours = np.concatenate([features(classifier.params, batch) for batch in np.split(photos, 6)])
    assert np.linalg.norm(ours - theirs.numpy()) < 1e-4 * np.linalg.norm(ours)

    counted = SCORES["inception_score"](types.SimpleNamespace(classifier=classifier, samples=len(photos)))
    counted.update(Block(np.arange(len(photos)), {"inception": ours}))
    expected = torch_fidelity.metric_isc.isc_features_to_metric(logits, shuffle=False)
    assert [counted.compute()[key] for key in ("is", "is_std")] == pytest.approx(list(expected.values()), rel=1e-3)

    options = {"kid_subsets": 1, "kid_subset_size": 24, "verbose": False}
    expected = torch_fidelity.metric_kid.kid_features_to_metric(theirs[:24], theirs[24:], **options)
    assert distributions.kernel_distance(ours[:24], ours[24:]).value == pytest.approx(
        expected["kernel_inception_distance_mean"], rel=1e-3
    )

    statistics = [torch_fidelity.metric_fid.fid_features_to_statistics(x.double()) for x in theirs.split(24)]
    expected = torch_fidelity.metric_fid.fid_statistics_to_metric(*statistics, verbose=False)
    assert distributions.frechet_distance(*np.split(ours, 2)).value == pytest.approx(
        expected["frechet_inception_distance"], rel=1e-3
    )


@pytest.mark.parametrize(("size", "input_size"), [(64, 112), (128, 112), (256, 224)])
def test_the_distances_in_dinov2s_features_equal_pytorchs(photos, size, input_size):
    pictures = np.stack([Image.fromarray(photo).resize((size, size)) for photo in photos])
    settings = config.load("photos64", {"generator.image_size": size})
    network = FeatureNetwork.load(settings)
    look = jax.jit(network.look)
    ours = np.concatenate([look(network.params, batch).overall for batch in np.split(pictures, 6)])

    original = pytest.importorskip("transformers").AutoModel.from_pretrained(settings.pretrained.dinov2).eval()
    pixels = torch.tensor(pictures).movedim(-1, 1) / 255
    resized = torch.nn.functional.interpolate(pixels, input_size, mode="bicubic", antialias=True)
    with torch.no_grad():
        normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        theirs = original(normalise(resized)).pooler_output.double()
    statistics = [torch_fidelity.metric_fid.fid_features_to_statistics(x) for x in theirs.split(24)]
    (expected,) = torch_fidelity.metric_fid.fid_statistics_to_metric(*statistics, verbose=False).values()
    assert distributions.frechet_distance(*np.split(ours, 2)).value == pytest.approx(expected, rel=1e-3)
    options = {"kid_subsets": 1, "kid_subset_size": 24, "verbose": False}
    expected, _ = torch_fidelity.metric_kid.kid_features_to_metric(*theirs.split(24), **options).values()
    assert distributions.kernel_distance(*np.split(ours, 2)).value == pytest.approx(expected, rel=1e-3)


def test_attngans_encoders_judge_as_they_do_in_pytorch(photos, tmp_path, capsys):
    torch.manual_seed(0)
    nn, words = torch.nn, ["<end>", "a", "man", "s", "caf", "bus"]
    text = nn.ModuleDict({"encoder": nn.Embedding(6, 300), "rnn": nn.LSTM(300, 128, bidirectional=True)})
    image = torchvision_inception()
    image.Mixed_7c.branch1x1.bn.running_mean += 1  # As pre-training moves them.
    image.emb_features, image.emb_cnn_code = nn.Conv2d(768, 256, 1, bias=False), nn.Linear(2048, 256)
    files = {"--text": tmp_path / "text.pth", "--image": tmp_path / "image.pth", "--captions": tmp_path / "captions"}
    for flag, module in (("--text", text), ("--image", image)):
        state = {key: value for key, value in module.state_dict().items() if not key.startswith("fc.")}
        torch.save(state, files[flag], _use_new_zipfile_serialization=False)
    files["--captions"].write_bytes(pickle.dumps([[], [], dict(enumerate(words)), {}], 2))
    command = ["import-attngan", *(part for pair in files.items() for part in pair)]
    ttig_command(*command, "--out", tmp_path / "judge")

    judge = Judge.load(epath.Path(tmp_path / "judge"))
    word_ids = judge.word_ids("A man's unheard-of café BUS.")
    assert word_ids[:6].tolist() == [1, 2, 3, 4, 5, 0]
    with torch.no_grad():
        _, (finals, _) = text["rnn"](text["encoder"](torch.arange(1, 6)))
        overall = image.emb_cnn_code(pooled(image, torch.tensor(photos[:2]).movedim(-1, 1)))
    np.testing.assert_allclose(judge.sentences([word_ids]), nn.functional.normalize(finals.reshape(1, -1)), atol=1e-5)
    looked = jax.jit(judge.look)(judge.image_encoder, photos[:2], photos[:2, ..., 0], None)
    np.testing.assert_allclose(looked, nn.functional.normalize(overall), atol=1e-4)

    class Runs:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    ttig_command(*command, "--image", files["--text"], "--out", tmp_path / "other", status=1)
    assert "is not AttnGAN's image encoder" in capsys.readouterr().err
    torch.save({"encoder.weight": Runs()}, files["--text"])
    ttig_command(*command, "--out", tmp_path / "other", status=1)
    assert "holds code" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()
