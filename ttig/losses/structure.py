"""The structure loss: images that are only partly generated are fake too."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from ttig.losses.adversarial import Logits, Valid, as_fake, as_real
from ttig.losses.base import FEATURE_HEADS, STAGE_DISCRIMINATORS, Loss, LossInputs, Terms, Verdicts
from ttig.structs import Scalar

# With a smaller share of generated pixels, calling a composite fake would teach that real images are fake.
LEAST_GENERATED_SHARE = 0.01


class Composites(NamedTuple):
    fake_objects: Float[Array, "B H W C"]
    fake_background: Float[Array, "B H W C"]


def composites(
    real: Float[Array, "B H W C"], fake: Float[Array, "B H W C"], objects: Float[Array, "B H W 1"]
) -> Composites:
    """X¹ = S·I′ + (1−S)·I and X² = S·I + (1−S)·I′."""
    swapped = objects * (fake - real)
    return Composites(fake_objects=real + swapped, fake_background=fake - swapped)


def discriminator_loss(fake_objects: Logits, fake_background: Logits, objects: Float[Array, "B H W 1"]) -> Scalar:
    """Eq. 5."""
    has_objects, has_background = _valid(objects)
    return as_fake(fake_objects, has_objects) + as_fake(fake_background, has_background)


def generator_loss(fake_objects: Logits, fake_background: Logits, objects: Float[Array, "B H W 1"]) -> Scalar:
    """The generator's counterpart of Eq. 5, which the paper does not use."""
    has_objects, has_background = _valid(objects)
    return as_real(fake_objects, has_objects) + as_real(fake_background, has_background)


def _valid(objects: Float[Array, "B H W 1"]) -> tuple[Valid, Valid]:
    coverage = objects.mean(axis=(1, 2, 3))
    return coverage >= LEAST_GENERATED_SHARE, 1 - coverage >= LEAST_GENERATED_SHARE


def _of_discriminator(inputs: LossInputs) -> Terms:
    return inputs.for_each_stage(lambda verdicts: discriminator_loss(*_of_composites(verdicts), verdicts.objects))


def _of_generator(inputs: LossInputs) -> Terms:
    return inputs.for_each_stage(lambda verdicts: generator_loss(*_of_composites(verdicts), verdicts.objects))


def _of_composites(verdicts: Verdicts) -> tuple[Logits, Logits]:
    return verdicts.unconditional["fake_objects"], verdicts.unconditional["fake_background"]


def _of_heads(inputs: LossInputs) -> Scalar:
    """Summed over the heads. A head's verdict on a whole image is its mean logit."""

    def per_image(view: str) -> list[Logits]:
        return [logits.reshape(len(inputs.objects), -1).mean(axis=1) for logits in inputs.head_logits[view]]

    heads = zip(per_image("fake_objects"), per_image("fake_background"), strict=True)
    return jnp.stack([discriminator_loss(*logits, inputs.objects) for logits in heads]).sum()


LOSS = Loss(discriminator=_of_discriminator, needs=STAGE_DISCRIMINATORS)
OF_THE_GENERATOR = Loss(generator=_of_generator, needs=STAGE_DISCRIMINATORS)
OF_THE_HEADS = Loss(discriminator=_of_heads, needs=FEATURE_HEADS)
