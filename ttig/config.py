"""Every setting, with the paper's full-size recipe as its default, and the rules that settings obey."""

import difflib
import math
import os
import runpy
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from ttig.errors import UserError

type Config = ConfigDict

# The top-level settings on which the encoders' weights depend, and those on which the GAN's depend too.
ENCODER_SECTIONS = ("text", "image_encoder")
GAN_SECTIONS = ("generator", "discriminator")

SCORE_GROUPS = 10  # Of IS and R-precision, each of which is a mean and a deviation over them.

_COCO_TRAIN_IMAGES = 82_783
_FROZEN_BACKBONES = {
    "inception": "timm/inception_v3.tv_in1k",
    "vgg": "timm/vgg16.tv_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "dinov2": "facebook/dinov2-small",
}


def defaults() -> Config:
    """The settings of the `coco` recipe. Keys are locked, so a misspelt one raises."""
    return ConfigDict(
        {
            "name": "",  # Labels the run in comparisons. If a config sets none, it is its file's name.
            "seed": 0,
            "precision": "auto",  # Of the convolutions: bfloat16 on accelerators, and to train on a CPU that has it.
            # Both save memory on each device, at some cost in time. Neither changes the result.
            "memory": {
                "shard_state": False,  # Splits the weights and the optimisers' state over the devices.
                "rematerialise": False,  # Recomputes each network's activations in the backward pass.
            },
            # The most devices into which `train` and `fit` split a CPU, in float32. Each holds all the weights.
            "cpu_devices": 1,
            "data": {
                "zoom": 304 / 256,  # The photo's short side over the side of the random crop.
                "flip": True,
                "resize": "bilinear",  # How crops are scaled to the model's size. "lanczos3" is sharper.
            },
            "text": {
                "encoder": "lstm",  # The paper's "lstm", or a small head over the frozen "minilm".
                "pos_filter": True,
                "embedding_width": 300,
                "width": 256,  # Of word and sentence vectors; each LSTM direction has half.
            },
            "image_encoder": {
                "backbone": "inception",  # A frozen one from `pretrained`, or "small", which `pretrain` trains.
                "pooling": "regions",  # DAMSM's "regions", or the mean over the "objects", which is computed once.
                "inception_size": 299,
                "input_size": 224,  # Of ResNet-18 and DINOv2.
                "resnet_blocks": 8,
                "small_width": 16,
                "variation_width": 0,  # So many numbers of z are, in training, measured from the photo.
            },
            "generator": {
                "architecture": "paper",  # Or "styled", which ignores condition_width, channel_attention and stem_acm.
                "image_size": 256,  # Of the last stage. Each stage before it has half the side.
                "stages": 3,
                "width": 48,
                "noise_width": 100,
                "condition_width": 100,
                "residual_blocks": 3,  # In each stage after the first, which has one.
                "mask_fusion": "acm",  # How the mask enters each stage: through the "acm", or by "concatenation".
                "channel_attention": True,
                "norm": "batch",
                "stem_acm": False,  # Whether an ACM also precedes each doubling before the first stage.
                "class_labels": False,  # Whether the ACM gets one-hot class ids instead of a binary mask.
            },
            "discriminator": {
                "width": 96,  # Of each stage's own discriminator. With 0, there are none.
                "norm": "batch",
                "sees_mask": False,
                "feature_head_width": 0,  # Of heads on the frozen image encoder's maps. With 0, there are none.
                "feature_head_kind": "shallow",
                "feature_head_loss": "logistic",
            },
            "damsm": {"gamma1": 4.0, "gamma2": 5.0, "gamma3": 10.0},
            "perceptual_network": "vgg",  # "vgg" (relu2_2), or the first layer of the "image_encoder".
            # The weight of each loss term. A term with weight 0 is not computed.
            "loss": {
                "conditional": 1.0,
                "patch": 1.0,
                "structure": 1.0,
                "generator_structure": 0.0,
                "word_level": 1.0,
                "feature_heads": 1.0,
                "head_structure": 0.0,
                "mismatch": 0.0,
                "perceptual": 0.2,
                "chamfer": 0.0,
                "colour": 0.0,
                "variation": 1.0,
                "damsm": 50.0,
                "kl": 1.0,
            },
            # Each is a Hugging Face repository, a folder that holds its model.safetensors, or a .pth file.
            "pretrained": _FROZEN_BACKBONES | {"minilm": "sentence-transformers/all-MiniLM-L6-v2"},
            "optimizer": "adam",  # The GAN's. With "muon", Adam still trains all but the wide convolutions.
            "adam": {"beta1": 0.5, "beta2": 0.999},
            "pretrain": {
                "steps": 100 * _COCO_TRAIN_IMAGES // 48,
                "batch_size": 48,
                "damsm_group": 48,  # A larger batch is cut into equal groups, each with its own negatives.
                "max_words": 15,
                "dropout": 0.5,
                "learning_rate": 2e-3,
                "decay_per_epoch": 0.98,  # Down to a tenth of the first rate.
                "cooldown": 0.0,  # The last share of the steps, over which the rate falls linearly to 0.
                "text_gradient_clip": 0.25,
                "retrieval_samples": 5_000,  # Held-out captions scored at each checkpoint, at most.
                "log_every": 100,
                "checkpoint_every": 2_000,
            },
            "train": {
                "steps": 120 * _COCO_TRAIN_IMAGES // 32,
                "batch_size": 32,
                "damsm_group": 32,
                "max_words": 12,
                "generator_learning_rate": 2e-4,
                "discriminator_learning_rate": 2e-4,
                "cooldown": 0.0,  # The last share of the steps, over which both rates fall linearly to 0.
                "ema_decay": 0.999,
                "calibration_batches": 8,  # For the EMA generator's BatchNorm statistics.
                "log_every": 100,
                "checkpoint_every": 2_000,
                "keep_checkpoints": 3,  # The latest ones.
                "keep_series": 8,  # So many earlier ones also stay, spread over the whole run,
                "series_gb": 20.0,  # or as many as fit in this.
                "keep_every": 0,  # Each multiple of this is a milestone, which is saved and stays. With 0, none is.
            },
            "evaluate": {
                "samples": 30_000,  # Or as many as there are held-out captions, if that is fewer.
                "segmenter_steps": 10_000,
            },
        }
    ).lock()


def with_batch_sizes(config: Config, pretrain: int, train: int) -> Config:
    """Adapts a recipe to other batch sizes. With k times the batch, it sees as many images in 1/k of the steps.

    Adam's rates grow by √k, and the EMA's decay becomes decayᵏ, which averages over as many images.
    """
    for settings, batch_size in ((config.pretrain, pretrain), (config.train, train)):
        k = batch_size / settings.batch_size
        settings.update(batch_size=batch_size, steps=math.ceil(settings.steps / k))
        for key in settings:
            if key.endswith("learning_rate"):
                settings[key] *= math.sqrt(k)
        if "ema_decay" in settings:
            settings.ema_decay **= k
    return config


def presets() -> dict[str, Path]:
    """The configs that ship with ttig, by name: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def load(name_or_file: str, overrides: Sequence[str] = ()) -> Config:
    """Runs a config file and applies flags such as `--config.train.steps=100`.

    As in ml_collections, whatever follows a colon is passed to the file's `get_config`.
    """
    path, argument = _locate(name_or_file)
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        made = get_config(*argument) if get_config else None
        if not isinstance(made, ConfigDict):
            raise UserError(f"{path} must define get_config(), which returns a config such as ttig.config.defaults().")
        config = from_dict(made.to_dict())
    except UserError:
        raise
    except Exception as error:  # The file is the user's own code, so any failure is theirs to fix.
        reason = " ".join(str(error).split())
        raise UserError(f"get_config() of {path} failed. {type(error).__name__}: {reason}") from error
    inherited = config.name.split(":")[0]
    if not inherited or inherited in presets() or (path.parent / f"{inherited}.py").is_file():
        config.name = ":".join([path.stem, *argument])
    _override(config, overrides)
    validate(config)
    return config


def from_dict(values: Mapping[str, Any]) -> Config:
    """The defaults, updated from a nested dict."""
    config = defaults()
    for key in flatten(values):
        _require_known(key)
    config.update_from_flattened_dict(flatten(values))
    return config


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} -> {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def differences(old: Config, new: Config, sections: Sequence[str]) -> list[str]:
    """Describes each setting, in the named top-level sections, that two configs disagree on."""
    before, after = flatten(old.to_dict()), flatten(new.to_dict())
    return [
        f"{key} was {before[key]!r} and is now {after[key]!r}"
        for key in before
        if key.split(".")[0] in sections and before[key] != after[key]
    ]


def validate(config: Config) -> None:
    for key, holds, rule in _rules(config):
        if not holds:
            raise UserError(f"{key}={config[key]!r} must be {rule}. Set it with --config.{key}=VALUE.")


def _locate(name_or_file: str) -> tuple[Path, list[str]]:
    """The file, and its argument if it has one. A path may hold colons too."""
    parts = name_or_file.split(":")
    for count in range(len(parts), 0, -1):
        name = ":".join(parts[:count])
        path = presets().get(name, Path(os.path.expanduser(name)))
        if os.path.isfile(path):
            return path, [":".join(parts[count:])] if parts[count:] else []
    raise UserError(f"There is no config {name_or_file!r}. Name a file or one of: {', '.join(presets())}.")


def _require_known(key: str) -> None:
    known = flatten(defaults().to_dict())
    if key not in known:
        closest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
        raise UserError(f"There is no setting {key!r}. Did you mean {closest!r}?")


def _override(config: Config, overrides: Sequence[str]) -> None:
    for flag in overrides:
        if flag.startswith(("--config.", "--noconfig.")):
            _require_known(flag.split("=")[0].split(".", 1)[1])
    argv, values = ["ttig", *overrides], flags.FlagValues()
    try:
        config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=argv)
        _, *strays = values(argv)
    except flags.Error as error:
        raise UserError(f"Cannot apply the overrides: {error}") from error
    if strays:
        raise UserError(f"Unexpected argument {strays[0]!r}. Write overrides as --config.KEY=VALUE.")


_CHOICES = {
    "precision": ("auto", "float32", "bfloat16"),
    "optimizer": ("adam", "muon"),
    "data.resize": ("bilinear", "lanczos3"),
    "text.encoder": ("lstm", "minilm"),
    "image_encoder.backbone": (*_FROZEN_BACKBONES, "small"),
    "image_encoder.pooling": ("regions", "objects"),
    "generator.architecture": ("paper", "styled"),
    "discriminator.feature_head_kind": ("shallow", "deep"),
    "discriminator.feature_head_loss": ("logistic", "hinge"),
    "generator.mask_fusion": ("acm", "concatenation"),
    "discriminator.norm": ("batch", "none"),
    "generator.norm": ("batch", "pixel"),
    "perceptual_network": ("vgg", "image_encoder"),
}
_MAY_BE_ZERO = (
    "seed",
    "image_encoder.variation_width",
    "generator.residual_blocks",
    "discriminator.width",
    "discriminator.feature_head_width",
    "train.keep_every",
    "train.keep_series",
)
_FRACTIONS = ("adam.beta1", "adam.beta2", "pretrain.dropout", "pretrain.cooldown", "train.cooldown", "train.ema_decay")


def _teachers(config: Config) -> Iterator[str]:
    """The losses that judge this config's pictures."""
    yield from ("perceptual", "chamfer", "colour", "damsm")
    if config.discriminator.width:
        yield from ("conditional", "patch", "generator_structure", "word_level")
    if config.discriminator.feature_head_width:
        yield "feature_heads"


def _rules(config: Config) -> Iterator[tuple[str, bool, str]]:
    """Yields (setting, whether it obeys, the rule). A rule may rely on those before it."""
    for key, value in flatten(config.to_dict()).items():
        if key in _CHOICES:
            yield key, value in _CHOICES[key], "one of " + ", ".join(_CHOICES[key])
        elif key in _FRACTIONS:
            yield key, 0 <= value < 1, "at least 0 and below 1"
        elif key.endswith("learning_rate"):
            yield key, 0 < value < 1, "above 0 and below 1, such as 2e-4"
        elif key.startswith("loss.") or key in _MAY_BE_ZERO:
            yield key, 0 <= value < 2**31, "at least 0 and below 2**31"
        elif not isinstance(value, bool | str):
            yield key, value is not None and 0 < value < math.inf, "a positive number"
    size, stages = config.generator.image_size, config.generator.stages
    yield "generator.image_size", size.bit_count() == 1, "a power of two"
    yield "generator.image_size", size >> (stages - 1) >= 8, f"at least {4 << stages} for {stages} stages"
    yield "text.width", config.text.width % 2 == 0, "even, as the two LSTM directions share it"
    yield "image_encoder.inception_size", config.image_encoder.inception_size >= 75, "at least 75"
    encoder, discriminator = config.image_encoder, config.discriminator
    yield "image_encoder.input_size", encoder.input_size >= 32, "at least 32"
    yield "image_encoder.resnet_blocks", encoder.resnet_blocks <= 8, "at most 8"
    if encoder.backbone == "dinov2":
        yield "image_encoder.input_size", encoder.input_size % 14 == 0, "a multiple of DINOv2's patch size, 14"
    if encoder.pooling == "objects":
        yield "image_encoder.backbone", encoder.backbone != "small", "a frozen one, for image_encoder.pooling=objects"
    if config.text.encoder == "minilm":
        yield "image_encoder.pooling", encoder.pooling == "objects", "objects, from which minilm learns how words look"
    if encoder.variation_width:
        yield (
            "image_encoder.variation_width",
            encoder.pooling == "objects",
            "0, unless image_encoder.pooling is objects",
        )
        fits = encoder.variation_width <= config.generator.noise_width
        yield "image_encoder.variation_width", fits, "at most generator.noise_width"
    has_opponent = discriminator.width or discriminator.feature_head_width
    yield "discriminator.width", has_opponent, "positive, unless discriminator.feature_head_width is"
    yield (
        "generator.stages",
        discriminator.width or stages == 1,
        "1 with discriminator.width=0, or nothing would train the others",
    )
    yield "data.zoom", 1 <= config.data.zoom <= 4, "from 1 to 4: it is the photo's short side over the crop's"
    yield "pretrain.decay_per_epoch", config.pretrain.decay_per_epoch <= 1, "at most 1, such as 0.98"
    yield "evaluate.samples", config.evaluate.samples >= SCORE_GROUPS, f"at least {SCORE_GROUPS}"
    opponent = "conditional" if discriminator.width else "feature_heads"
    is_taught = any(config.loss[name] for name in _teachers(config))
    yield f"loss.{opponent}", is_taught, "positive, as no other loss trains the generator"
    for phase in ("pretrain", "train"):
        batch_size, group = config[phase].batch_size, config[phase].damsm_group
        yield f"{phase}.batch_size", batch_size >= 2, "at least 2, to have mismatched pairs"
        yield f"{phase}.damsm_group", group >= 2, "at least 2, to have mismatched pairs"
        splits = batch_size % math.ceil(batch_size / group) == 0
        yield f"{phase}.batch_size", splits, f"divisible into equal DAMSM groups, as a multiple of {group} is"
