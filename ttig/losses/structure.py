"""The structure loss: images that are only partly generated are fake too."""

from typing import NamedTuple

from jaxtyping import Array, Float

from ttig.losses.adversarial import Logits, Valid, as_fake, as_real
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
