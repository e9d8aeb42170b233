"""Turns a config into Flax modules."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ttig.config import Config
from ttig.models.discriminator import Discriminator
from ttig.models.feature_heads import FeatureHeads
from ttig.models.generator import Generator
from ttig.models.image_encoder import ImageEncoder, SmallBackbone
from ttig.models.inception import Inception
from ttig.models.text_encoder import TextEncoder
from ttig.models.vgg import Vgg


class Networks(NamedTuple):
    text_encoder: TextEncoder
    image_encoder: ImageEncoder
    vgg: Vgg
    generator: Generator
    discriminators: dict[str, Discriminator]  # By stage name, coarse to fine.
    feature_heads: FeatureHeads | None


def networks(config: Config, vocabulary_size: int, classes: int = 0) -> Networks:
    """`classes` is the number of classes that the generator tells apart: 0 for binary masks."""
    dtype = jnp.dtype(precision(config))
    g, d, encoder = config.generator, config.discriminator, config.image_encoder
    sizes = tuple(g.image_size >> level for level in reversed(range(g.stages)))
    backbone = (
        Inception(encoder.inception_size, dtype)
        if encoder.backbone == "inception"
        else SmallBackbone(encoder.small_width, dtype)
    )
    return Networks(
        text_encoder=TextEncoder(vocabulary_size, config.text.embedding_width, config.text.width),
        image_encoder=ImageEncoder(backbone, config.text.width),
        vgg=Vgg(dtype),
        generator=Generator(
            sizes,
            g.width,
            g.noise_width,
            g.condition_width,
            g.residual_blocks,
            classes,
            dtype,
            uses_acm=g.mask_fusion == "acm",
            channel_attention=g.channel_attention,
            norm=g.norm,
            stem_acm=g.stem_acm,
        ),
        discriminators={
            f"stage{number}": Discriminator(size, d.width, config.text.width, d.norm == "batch", d.sees_mask, dtype)
            for number, size in enumerate(sizes, start=1)
        },
        feature_heads=FeatureHeads(d.feature_head_width, dtype) if d.feature_head_width else None,
    )


def precision(config: Config) -> str:
    """The dtype of the convolutions on this machine."""
    return config.precision.replace("auto", "float32" if jax.default_backend() == "cpu" else "bfloat16")
