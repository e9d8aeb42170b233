"""The word-level loss: the discriminator looks for each word in the image."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ttig.losses.adversarial import Logits, Valid, as_fake, as_real
from ttig.losses.base import STAGE_DISCRIMINATORS, Loss, LossInputs, Terms
from ttig.ops import masked_softmax
from ttig.structs import Scalar, Text


def match(regions: Float[Array, "B R D"], text: Text) -> Logits:
    """The logit m: word·context, averaged with more weight on words that agree with the mean word."""
    scores = jnp.einsum("btd,brd->btr", text.words, regions)
    found = jnp.sum(jax.nn.softmax(scores, axis=-1) * scores, axis=-1)  # word·Σ αᵣ regionᵣ = Σ αᵣ scoreᵣ
    mean_word = jnp.mean(text.words, axis=1, where=text.word_mask[..., None])
    importance = masked_softmax(jnp.einsum("btd,bd->bt", text.words, mean_word), text.word_mask)
    return jnp.sum(importance * found, axis=-1)


def discriminator_loss(real_regions: Float[Array, "B R D"], text: Text, other: Text, valid: Valid) -> Scalar:
    """`other` is another example's text; `valid` where that one differs."""
    return (as_real(match(real_regions, text)) + as_fake(match(real_regions, other), valid)) / 2


def generator_loss(fake_regions: Float[Array, "B R D"], text: Text) -> Scalar:
    return as_real(match(fake_regions, text))


def _of_generator(inputs: LossInputs) -> Terms:
    return inputs.for_each_stage(lambda verdicts: generator_loss(verdicts.regions["fake"], inputs.text))


def _of_discriminator(inputs: LossInputs) -> Terms:
    return inputs.for_each_stage(
        lambda verdicts: discriminator_loss(verdicts.regions["real"], inputs.text, inputs.other_text, inputs.differs)
    )


LOSS = Loss(_of_generator, _of_discriminator, needs=STAGE_DISCRIMINATORS)
