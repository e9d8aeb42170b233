"""Every setting, with the paper's full-size recipe as its default."""

import difflib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from ttig.errors import UserError
from ttig.losses import LOSSES
from ttig.models.backbones import BACKBONES
from ttig.models.text_encoders import TEXT_ENCODERS
from ttig.models.towers import Weights

type Config = ConfigDict

# The top-level settings on which the encoders' weights depend, and those on which the GAN's depend too.
ENCODER_SECTIONS = ("text", "image_encoder")
GAN_SECTIONS = ("generator", "discriminator")

_COCO_TRAIN_IMAGES = 82_783
_OPEN_SECTIONS = ("loss", "pretrained")  # A user's own code may add settings to these.
_RETIRED = ("evaluate.segmenter_steps",)  # Stored configs of format versions 1 to 3 have these.
_LOSS_WEIGHTS = {
    "conditional": 1.0,
    "patch": 1.0,
    "structure": 1.0,
    "word_level": 1.0,
    "feature_heads": 1.0,
    "perceptual": 0.2,
    "variation": 1.0,
    "damsm": 50.0,
    "kl": 1.0,
}


def defaults() -> Config:
    """Makes the config from which all others start.

    Returns:
        The settings of the `coco` recipe. Keys are locked, so a misspelt one raises.
    """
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
            # The most devices into which training splits a CPU, in float32. Each holds all the weights.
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
            "loss": dict.fromkeys(LOSSES, 0.0) | _LOSS_WEIGHTS,
            # Each is a Hugging Face repository, a folder that holds its model.safetensors, or a .pth file.
            "pretrained": {name: weights.source for name, weights in pretrained_networks().items()},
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
            "sample": {
                "emphasis": 1.0,  # Once trained, the styled generator gets the sentence times this, and z over it.
            },
            "evaluate": {
                "samples": 30_000,  # Or as many as there are held-out captions, if that is fewer.
                "features": "auto",  # The frozen backbone behind the default scores, or "none".
                "fitted_photos": 10_000,  # The most training photos to which the mask probe and the judge are fitted.
            },
        }
    ).lock()


def with_batch_sizes(config: Config, pretrain: int, train: int) -> Config:
    """Adapts a recipe to other batch sizes. With k times the batch, it sees as many images in 1/k of the steps.

    Adam's rates grow by √k, and the EMA's decay becomes decayᵏ, which averages over as many images.

    Args:
        config: The recipe, which is changed in place.
        pretrain: The new batch size of pre-training.
        train: That of the GAN.

    Returns:
        The same config.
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


def from_dict(values: Mapping[str, Any]) -> Config:
    """Makes a config of stored settings. They may name a user's loss or backbone that has not been added here.

    Args:
        values: Nested, as a folder's ttig.json holds them.

    Returns:
        The defaults, with these values in their place.
    """
    config, flat = defaults(), {key: value for key, value in flatten(values).items() if key not in _RETIRED}
    for key, value in flat.items():
        section, _, name = key.partition(".")
        if section in _OPEN_SECTIONS and name and name not in config[section]:
            with config.unlocked():
                config[section][name] = value
    require_known(flat, config)
    config.update_from_flattened_dict(flat)
    return config


def require_known(keys: Iterable[str], config: Config) -> None:
    known = flatten(config.to_dict())
    for key in keys:
        if key in _RETIRED:
            raise UserError(f"The setting {key} no longer exists, as nothing needs it. Leave it out.")
        if key not in known:
            closest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
            raise UserError(f"There is no setting {key!r}. Did you mean {closest!r}?")


def pretrained_networks() -> dict[str, Weights]:
    """By their names in `config.pretrained`."""
    backbones = {name: backbone.weights for name, backbone in BACKBONES.items() if backbone.weights}
    return backbones | {name: encoder.tower.weights for name, encoder in TEXT_ENCODERS.items() if encoder.tower}


def trained_with(config: Config) -> set[str]:
    """The image networks whose verdicts shape this config's generator."""
    uses_vgg = config.loss.perceptual and config.perceptual_network == "vgg"
    return {config.image_encoder.backbone, "vgg"} if uses_vgg else {config.image_encoder.backbone}


def scoring_network(config: Config, choice: str | None = None) -> str | None:
    """The backbone behind the default scores. `choice` takes the place of `evaluate.features`."""
    choice = choice or config.evaluate.features
    if choice == "auto":
        return "resnet18" if "dinov2" in trained_with(config) else "dinov2"
    return None if choice == "none" else choice


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} -> {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def differences(old: Config, new: Config, sections: Sequence[str]) -> list[str]:
    """Describes each setting, in the named top-level sections, that two configs disagree on."""
    before, after = flatten(old.to_dict()), flatten(new.to_dict())
    unused = {key: 0.0 for key in before | after if key.startswith("loss.")}  # A user's loss may be in only one.
    before, after = unused | before, unused | after
    return [
        f"{key} was {before[key]!r} and is now {after[key]!r}"
        for key in before
        if key.split(".")[0] in sections and key in after and before[key] != after[key]
    ]
