"""The adversarial loss on whole images, with and without their sentence."""

from typing import NamedTuple

from ttig.losses.adversarial import Logits, Valid, as_fake, as_real
from ttig.losses.base import STAGE_DISCRIMINATORS, Loss, LossInputs, Terms, Verdicts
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


def _of_generator(inputs: LossInputs) -> Terms:
    return inputs.for_each_stage(lambda verdicts: generator_loss(_both(verdicts, "fake")))


def _of_discriminator(inputs: LossInputs) -> Terms:
    def of_stage(verdicts: Verdicts) -> Scalar:
        real, fake = _both(verdicts, "real"), _both(verdicts, "fake")
        return discriminator_loss(real, fake, verdicts.conditional["mismatched"], inputs.differs)

    return inputs.for_each_stage(of_stage)


def _both(verdicts: Verdicts, view: str) -> Heads:
    return Heads(verdicts.unconditional[view], verdicts.conditional[view])


LOSS = Loss(_of_generator, _of_discriminator, needs=STAGE_DISCRIMINATORS)
