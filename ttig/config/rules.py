"""The rules that settings obey."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ttig.config.settings import Config, flatten
from ttig.errors import UserError
from ttig.losses import LOSSES, feature_heads
from ttig.models.backbones import BACKBONES, dinov2
from ttig.models.feature_heads import HEADS
from ttig.models.normalisation import NORMS
from ttig.models.text_encoders import TEXT_ENCODERS

SCORE_GROUPS = 10  # Of IS and R-precision, each of which is a mean and a deviation over them.

_CHOICES = {
    "precision": ("auto", "float32", "bfloat16"),
    "optimizer": ("adam", "muon"),
    "data.resize": ("bilinear", "lanczos3"),
    "image_encoder.pooling": ("regions", "objects"),
    "generator.architecture": ("paper", "styled"),
    "generator.mask_fusion": ("acm", "concatenation"),
    "generator.norm": tuple(NORMS),
    "discriminator.feature_head_kind": tuple(HEADS),
    "discriminator.feature_head_loss": tuple(feature_heads.FORMS),
    "discriminator.norm": ("batch", "none"),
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
_REGULARISERS = ("kl", "variation")  # Alone, these losses teach the generator no picture.


class _Rule(NamedTuple):
    key: str
    holds: bool
    wording: str  # Follows "must be".


def validate(config: Config) -> None:
    """Raises at the first broken rule, so each may rely on those before it."""
    BACKBONES.require(config.image_encoder.backbone)
    TEXT_ENCODERS.require(config.text.encoder)
    for name, weight in config.loss.items():
        if weight:
            LOSSES.require(name)
    for rules in (_of_each_value, _of_the_encoders, _of_the_gan, _of_the_batches):
        for key, holds, wording in rules(config):
            if not holds:
                raise UserError(f"{key}={config[key]!r} must be {wording}. Set it with --config.{key}=VALUE.")


def _of_each_value(config: Config) -> Iterator[_Rule]:
    for key, value in flatten(config.to_dict()).items():
        if key in _CHOICES:
            yield _Rule(key, value in _CHOICES[key], "one of " + ", ".join(_CHOICES[key]))
        elif key in _FRACTIONS:
            yield _Rule(key, 0 <= value < 1, "at least 0 and below 1")
        elif key.endswith("learning_rate"):
            yield _Rule(key, 0 < value < 1, "above 0 and below 1, such as 2e-4")
        elif key.startswith("loss.") or key in _MAY_BE_ZERO:
            yield _Rule(key, 0 <= value < 2**31, "at least 0 and below 2**31")
        elif not isinstance(value, bool | str):
            yield _Rule(key, value is not None and 0 < value < math.inf, "a positive number")
    yield _Rule("data.zoom", 1 <= config.data.zoom <= 4, "from 1 to 4: it is the photo's short side over the crop's")
    yield _Rule("pretrain.decay_per_epoch", config.pretrain.decay_per_epoch <= 1, "at most 1, such as 0.98")
    yield _Rule("evaluate.samples", config.evaluate.samples >= SCORE_GROUPS, f"at least {SCORE_GROUPS}")
    choices = ["auto", "none", *(name for name, backbone in BACKBONES.items() if backbone.weights)]
    yield _Rule("evaluate.features", config.evaluate.features in choices, "one of " + ", ".join(choices))


def _of_the_encoders(config: Config) -> Iterator[_Rule]:
    encoder = config.image_encoder
    pools_objects = encoder.pooling == "objects"
    yield _Rule("text.width", config.text.width % 2 == 0, "even, as the two LSTM directions share it")
    yield _Rule("image_encoder.inception_size", encoder.inception_size >= 75, "at least 75")
    yield _Rule("image_encoder.input_size", encoder.input_size >= 32, "at least 32")
    yield _Rule("image_encoder.resnet_blocks", encoder.resnet_blocks <= 8, "at most 8")
    if encoder.backbone == "dinov2":
        has_whole_patches = encoder.input_size % dinov2.PATCH == 0
        yield _Rule("image_encoder.input_size", has_whole_patches, f"a multiple of DINOv2's patch size, {dinov2.PATCH}")
    if pools_objects:
        is_frozen = BACKBONES[encoder.backbone].weights is not None
        yield _Rule("image_encoder.backbone", is_frozen, "a frozen one, for image_encoder.pooling=objects")
    if TEXT_ENCODERS[config.text.encoder].tower:
        wording = f"objects, from which {config.text.encoder} learns how words look"
        yield _Rule("image_encoder.pooling", pools_objects, wording)
    if encoder.variation_width:
        yield _Rule("image_encoder.variation_width", pools_objects, "0, unless image_encoder.pooling is objects")
        fits = encoder.variation_width <= config.generator.noise_width
        yield _Rule("image_encoder.variation_width", fits, "at most generator.noise_width")


def _of_the_gan(config: Config) -> Iterator[_Rule]:
    size, stages = config.generator.image_size, config.generator.stages
    yield _Rule("generator.image_size", size.bit_count() == 1, "a power of two")
    yield _Rule("generator.image_size", size >> (stages - 1) >= 8, f"at least {4 << stages} for {stages} stages")
    if config.generator.architecture != "styled":
        yield _Rule("sample.emphasis", config.sample.emphasis == 1, "1, unless generator.architecture is styled")
    if not config.discriminator.width:
        has_heads = config.discriminator.feature_head_width > 0
        yield _Rule("discriminator.width", has_heads, "positive, unless discriminator.feature_head_width is")
        yield _Rule("generator.stages", stages == 1, "1 with discriminator.width=0, or nothing would train the others")
    teachers = [name for name, loss in LOSSES.items() if loss.generator and loss.applies_to(config)]
    is_taught = any(config.loss.get(name) for name in teachers if name not in _REGULARISERS)
    opponent = "conditional" if config.discriminator.width else "feature_heads"
    yield _Rule(f"loss.{opponent}", is_taught, "positive, as no other loss trains the generator")


def _of_the_batches(config: Config) -> Iterator[_Rule]:
    for phase in ("pretrain", "train"):
        batch_size, group = config[phase].batch_size, config[phase].damsm_group
        yield _Rule(f"{phase}.batch_size", batch_size >= 2, "at least 2, to have mismatched pairs")
        yield _Rule(f"{phase}.damsm_group", group >= 2, "at least 2, to have mismatched pairs")
        splits = batch_size % math.ceil(batch_size / group) == 0
        yield _Rule(f"{phase}.batch_size", splits, f"divisible into equal DAMSM groups, as a multiple of {group} is")
