"""The adversarial loss of the heads on the frozen image encoder's maps."""

from ttig.losses import adversarial, hinge
from ttig.losses.base import FEATURE_HEADS, Loss, LossInputs
from ttig.structs import Scalar

FORMS = {"logistic": adversarial, "hinge": hinge}


def _of_generator(inputs: LossInputs) -> Scalar:
    form = FORMS[inputs.config.discriminator.feature_head_loss]
    return form.fooling(inputs.head_logits["fake"])


def _of_discriminator(inputs: LossInputs) -> Scalar:
    form = FORMS[inputs.config.discriminator.feature_head_loss]
    return form.all_as_real(inputs.head_logits["real"]) + form.all_as_fake(inputs.head_logits["fake"])


LOSS = Loss(_of_generator, _of_discriminator, needs=FEATURE_HEADS)
