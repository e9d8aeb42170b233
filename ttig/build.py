"""Turns a config into Flax modules."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from ttig.config import Config
from ttig.models.backbones import BACKBONES
from ttig.models.backbones.vgg import Vgg
from ttig.models.discriminator import Discriminator
from ttig.models.feature_heads import FeatureHeads
from ttig.models.generator import Generator
from ttig.models.image_encoder import ImageEncoder, ObjectEncoder
from ttig.models.styled_generator import StyledGenerator
from ttig.models.text_encoders import TEXT_ENCODERS
from ttig.models.text_encoders.base import TextModule
from ttig.models.variation import Variation
from ttig.runtime import cores


class Painter(NamedTuple):
    """The two networks that sampling needs. A model thus opens without the backbone or the losses that trained it."""

    text_encoder: TextModule
    generator: Generator | StyledGenerator


class Networks(NamedTuple):
    text_encoder: TextModule
    image_encoder: ImageEncoder
    vgg: Vgg
    generator: Generator | StyledGenerator
    discriminators: dict[str, Discriminator]  # By stage name, coarse to fine.
    feature_heads: FeatureHeads | None
    variation: Variation | None  # Its weights are stored with the image encoder's.


def painter(config: Config, vocabulary_size: int, classes: int = 0, training: bool = False) -> Painter:
    """`classes` is the number of classes that the generator tells apart: 0 for binary masks."""
    text, emphasis = config.text, 1.0 if training else config.sample.emphasis
    return Painter(
        text_encoder=TEXT_ENCODERS[text.encoder].module(vocabulary_size, text.embedding_width, text.width),
        generator=_generator(config.generator, classes, jnp.dtype(precision(config, training)), emphasis),
    )


def networks(config: Config, vocabulary_size: int, classes: int = 0, training: bool = False) -> Networks:
    text_encoder, generator = painter(config, vocabulary_size, classes, training)
    encoder, dtype = config.image_encoder, generator.dtype
    backbone = BACKBONES[encoder.backbone].build(encoder, dtype)
    image_encoder = ObjectEncoder if encoder.pooling == "objects" else ImageEncoder
    return Networks(
        text_encoder=text_encoder,
        image_encoder=image_encoder(backbone, config.text.width),
        vgg=Vgg(dtype),
        generator=generator,
        discriminators=_discriminators(config.discriminator, generator.sizes, config.text.width, dtype),
        feature_heads=_feature_heads(config.discriminator, dtype),
        variation=Variation(encoder.variation_width) if encoder.variation_width else None,
    )


def _discriminators(
    settings: Config, sizes: Sequence[int], text_width: int, dtype: DTypeLike
) -> dict[str, Discriminator]:
    if not settings.width:
        return {}
    return {
        f"stage{number}": Discriminator(
            size, settings.width, text_width, settings.norm == "batch", settings.sees_mask, dtype
        )
        for number, size in enumerate(sizes, start=1)
    }


def _feature_heads(settings: Config, dtype: DTypeLike) -> FeatureHeads | None:
    if not settings.feature_head_width:
        return None
    return FeatureHeads(settings.feature_head_kind, settings.feature_head_width, dtype)


def _generator(settings: Config, classes: int, dtype: DTypeLike, emphasis: float) -> Generator | StyledGenerator:
    shared = {
        "sizes": tuple(settings.image_size >> level for level in reversed(range(settings.stages))),
        "width": settings.width,
        "noise_width": settings.noise_width,
        "residual_blocks": settings.residual_blocks,
        "classes": classes,
        "dtype": dtype,
        "uses_acm": settings.mask_fusion == "acm",
        "norm": settings.norm,
    }
    if settings.architecture == "styled":
        return StyledGenerator(**shared, emphasis=emphasis)
    return Generator(
        **shared,
        condition_width=settings.condition_width,
        channel_attention=settings.channel_attention,
        stem_acm=settings.stem_acm,
    )


def precision(config: Config, training: bool = False) -> str:
    """The dtype of the convolutions on this machine. Unless asked, every CPU paints and scores in float32."""
    is_faster = jax.default_backend() != "cpu" or (training and cores.have_bfloat16())
    return config.precision.replace("auto", "bfloat16" if is_faster else "float32")


def in_float32(config: Config) -> Config:
    """For whatever measures."""
    exact = copy.deepcopy(config)
    exact.precision = "float32"
    return exact
