"""Turns a config into Flax modules."""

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
from ttig.models.text_encoders.base import TextEncoder
from ttig.models.variation import Variation
from ttig.runtime import cores


class Networks(NamedTuple):
    text_encoder: TextEncoder
    image_encoder: ImageEncoder
    vgg: Vgg
    generator: Generator | StyledGenerator
    discriminators: dict[str, Discriminator]  # By stage name, coarse to fine.
    feature_heads: FeatureHeads | None
    variation: Variation | None  # Its weights are stored with the image encoder's.


def networks(config: Config, vocabulary_size: int, classes: int = 0, training: bool = False) -> Networks:
    """`classes` is the number of classes that the generator tells apart: 0 for binary masks."""
    dtype, text, d = jnp.dtype(precision(config, training)), config.text, config.discriminator
    backbone = BACKBONES[config.image_encoder.backbone].build(config.image_encoder, dtype)
    image_encoder = ObjectEncoder if config.image_encoder.pooling == "objects" else ImageEncoder
    generator = _generator(config.generator, classes, dtype)
    return Networks(
        text_encoder=TEXT_ENCODERS[text.encoder].module(vocabulary_size, text.embedding_width, text.width),
        image_encoder=image_encoder(backbone, text.width),
        vgg=Vgg(dtype),
        generator=generator,
        discriminators={
            f"stage{number}": Discriminator(size, d.width, text.width, d.norm == "batch", d.sees_mask, dtype)
            for number, size in enumerate(generator.sizes, start=1)
            if d.width
        },
        feature_heads=FeatureHeads(d.feature_head_kind, d.feature_head_width, dtype) if d.feature_head_width else None,
        variation=Variation(width) if (width := config.image_encoder.variation_width) else None,
    )


def _generator(settings: Config, classes: int, dtype: DTypeLike) -> Generator | StyledGenerator:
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
        return StyledGenerator(**shared)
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
