"""The patch losses: each discriminator also judges crops of the finer stages' images."""

from collections.abc import Sequence

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from ttig.losses.adversarial import Logits, all_as_fake, all_as_real
from ttig.losses.base import STAGE_DISCRIMINATORS, Loss, LossInputs, Terms, Verdicts
from ttig.structs import Scalar


def random_crops(key: PRNGKeyArray, images: Float[Array, "B H H C"], size: int) -> Float[Array, "B size size C"]:
    """One crop of each image, each at its own position."""
    batch, side, _, channels = images.shape
    corners = jax.random.randint(key, (batch, 2), 0, side - size + 1)

    def crop(image: Array, corner: Array) -> Array:
        return jax.lax.dynamic_slice(image, (corner[0], corner[1], 0), (size, size, channels))

    return jax.vmap(crop)(images, corners)


def discriminator_loss(real: Sequence[Logits], fake: Sequence[Logits]) -> Scalar:
    """Eq. 3, from one discriminator's logits on the crops of each finer stage."""
    return all_as_real(real) + all_as_fake(fake)


def generator_loss(fake: Sequence[Logits]) -> Scalar:
    """One discriminator's share of Eq. 4, from its logits on the crops of each finer stage."""
    return all_as_real(fake)


def _of_generator(inputs: LossInputs) -> Terms:
    return {stage: generator_loss(verdicts.of_crops("fake")) for stage, verdicts in _all_but_the_finest(inputs)}


def _of_discriminator(inputs: LossInputs) -> Terms:
    return {
        stage: discriminator_loss(verdicts.of_crops("real"), verdicts.of_crops("fake"))
        for stage, verdicts in _all_but_the_finest(inputs)
    }


def _all_but_the_finest(inputs: LossInputs) -> list[tuple[str, Verdicts]]:
    return list(inputs.verdicts.items())[:-1]


LOSS = Loss(_of_generator, _of_discriminator, needs=STAGE_DISCRIMINATORS)
