"""The adversarial loss on whole images, with and without their sentence."""

from typing import NamedTuple

from ttig.losses.adversarial import Logits, Valid, as_fake, as_real
from ttig.structs import Scalar


class Heads(NamedTuple):
    unconditional: Logits
    conditional: Logits


def discriminator_loss(real: Heads, fake: Heads, mismatched: Logits, valid: Valid) -> Scalar:
    """`mismatched` scores real images under another example's sentence; `valid` where that one differs."""
    accepting = as_real(real.unconditional) + as_real(real.conditional)
    rejecting = as_fake(fake.unconditional) + as_fake(fake.conditional) + as_fake(mismatched, valid)
    return accepting / 2 + rejecting / 3


def generator_loss(fake: Heads) -> Scalar:
    return as_real(fake.unconditional) + as_real(fake.conditional)
