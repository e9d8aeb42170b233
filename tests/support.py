"""Helpers that several test files share."""

import csv
import io
import re
import tarfile
from pathlib import Path

import jax
import numpy as np
from etils import epath
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from ttig import config
from ttig.cli.main import main
from ttig.data.schema import Example, Prepared
from ttig.data.sources import toy
from ttig.storage import checkpoints
from ttig.structs import Batch, Text
from ttig.training.state import Frozen

ROOT = Path(__file__).parents[1]
TINY = {
    "precision": "float32",  # So that results compare closely, whatever the CPU.
    "generator.image_size": 16,
    "generator.stages": 2,
    "generator.width": 4,
    "generator.residual_blocks": 0,
    "discriminator.width": 4,
    "text.width": 6,
    "text.embedding_width": 5,
    "image_encoder.small_width": 2,
    "pretrain.steps": 4,
    "pretrain.batch_size": 4,
    "pretrain.checkpoint_every": 2,
    "train.steps": 4,
    "train.batch_size": 4,
    "train.max_words": 5,
    "train.checkpoint_every": 2,
    "train.calibration_batches": 2,
    "evaluate.features": "vgg",  # The stand-in, which every test finds through the environment.
    "evaluate.fitted_photos": 50,
}
TINY_PHOTOS = {
    "precision": "float32",
    "generator.image_size": 16,
    "generator.width": 1,
    "generator.residual_blocks": 1,
    "discriminator.feature_head_width": 4,
    "text.width": 6,
    "text.embedding_width": 8,
    "image_encoder.input_size": 40,
    "image_encoder.resnet_blocks": 3,
    "image_encoder.variation_width": 3,
    "pretrain.steps": 4,
    "pretrain.batch_size": 8,
    "train.steps": 4,
    "train.batch_size": 4,
    "train.max_words": 6,
    "train.checkpoint_every": 2,
    "train.calibration_batches": 2,
    "evaluate.features": "vgg",
}
# Shortens compiling, for tests of something other than the losses.
FEW_LOSSES = {f"loss.{name}": 0 for name in ("patch", "structure", "word_level", "damsm", "perceptual")}
ONE_TOY_STEP = TINY | FEW_LOSSES | {"pretrain.steps": 1, "train.steps": 1, "generator.image_size": toy.SIZE}
ONE_TOY_STEP |= {"generator.width": 2, "discriminator.width": 2, "evaluate.features": "none", "evaluate.samples": 10}


def flags(settings):
    return [f"--config.{key}={value}" for key, value in settings.items()]


TINY_FLAGS = ["--config", "toy", *flags(TINY)]


def tiny_config(changes=None):
    return config.load("toy", flags(TINY | (changes or {})))


def tiny_photos(staged):
    """The photo recipe's settings at a tiny size, with the stand-in towers."""
    return TINY_PHOTOS | {f"pretrained.{name}": staged / name for name in ("resnet18", "minilm", "vgg")}


def ttig_command(*args, status=0):
    assert main([str(arg) for arg in args]) == status


def code_blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def unpack_released(version, folder):
    """The folders of a tiny toy run by ttig 0.VERSION.0, and a picture that its model made."""
    with tarfile.open(ROOT / f"tests/storage/format_{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


def weights(run, *path, step=None):
    return checkpoints.read_parts(epath.Path(run), [path], step)[1][0]


def logged(workdir):
    """Each scalar summary, by name and step."""
    events = EventAccumulator(str(workdir / "summaries"), {"tensors": 0}).Reload()
    names = [name for name in events.Tags()["tensors"] if name != "preview"]
    return {name: {e.step: float(make_ndarray(e.tensor_proto)) for e in events.Tensors(name)} for name in names}


def random_like(shapes, seed=0, scale=0.3):
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda x: (scale * rng.normal(size=x.shape)).astype(np.float32), shapes)


def random_params(module, *args, seed=0):
    """Quicker than compiling the initialisers, and no weight starts at zero."""
    return random_like(jax.eval_shape(module.init, jax.random.key(0), *args)["params"], seed)


def random_text(rng, lengths, max_words, width):
    """The padding holds junk, so that a loss or layer that reads it fails its test."""
    return Text(
        words=rng.normal(size=(len(lengths), max_words, width)).astype(np.float32),
        sentence=rng.normal(size=(len(lengths), width)).astype(np.float32),
        word_mask=np.arange(max_words) < np.array(lengths)[:, None],
    )


def random_batch(size, count=4, seed=0):
    rng = np.random.default_rng(seed)
    lengths = 1 + np.arange(count)[:, None] % 5
    return Batch(
        image=rng.integers(0, 256, (count, size, size, 3), dtype=np.uint8),
        segmentation=rng.integers(0, 3, (count, size, size), dtype=np.uint8),
        word_ids=(rng.integers(1, 20, (count, 5)) * (np.arange(5) < lengths)).astype(np.int32),
        image_id=np.arange(count, dtype=np.int32),
    )


def naive_conv(x, kernel, stride=1, padding=((1, 1), (1, 1))):
    padded = np.pad(np.float64(x), ((0, 0), *padding, (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[:2], axis=(1, 2))
    return np.einsum("bhwcij,ijco->bhwo", windows[:, ::stride, ::stride], kernel)


def softmax(x):
    weights = np.exp(np.asarray(x, np.float64) - np.max(x))
    return weights / weights.sum()


def stored(folder, split=None):
    """A prepared data set's examples, by name, with their images decoded."""
    data, examples = Prepared.open(epath.Path(folder)), {}
    for each in [split] if split else ["train", "val"]:
        for example in map(Example.parse, data.records(each)):
            image, ids = (np.asarray(Image.open(io.BytesIO(x))) for x in (example.image, example.segmentation))
            examples[example.name] = example._replace(image=image, segmentation=ids)
    return examples


def frozen_weights(networks, batch):
    images = np.float32(batch.image)
    return Frozen(
        text_encoder=random_params(networks.text_encoder, batch.word_ids),
        image_encoder=random_params(networks.image_encoder, images, images[..., :1]),
        vgg=random_params(networks.vgg, images),
    )


def write_photos(folder, count, held_out=10, extra_word=""):
    folder.mkdir()
    with open(folder / "list.csv", "w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "mask", "caption", "split"])
        for number, record in enumerate(toy.source(count, 1).splits["train"]):
            photo, ids, _ = record.load()
            photo.save(folder / f"{number}.png")
            Image.fromarray(np.asarray(ids) > 0).save(folder / f"{number}_mask.png")
            split = "val" if number < held_out else "train"
            rows.writerow([f"{number}.png", f"{number}_mask.png", f"{record.captions[0]} {extra_word}", split])
    return folder / "list.csv"
