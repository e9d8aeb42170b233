"""DAMSM: within a batch, each image should pick out its caption, and each caption its image."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ttig import ops
from ttig.losses.base import Loss, LossInputs, Terms
from ttig.structs import ImageFeatures, Scalar, Text


def word_scores(regions: Float[Array, "I R D"], text: Text, gamma1: float, gamma2: float) -> Float[Array, "I B"]:
    """log Σₜ exp(γ₂ cos(cₜ, eₜ)) for every image and caption, where cₜ is word t's context in the image."""
    similarity = jnp.einsum("ird,btd->ibrt", regions, text.words)
    over_words = ops.masked_softmax(similarity, text.word_mask[:, None])
    over_regions = jax.nn.softmax(gamma1 * over_words, axis=2)
    contexts = jnp.einsum("ibrt,ird->ibtd", over_regions, regions)
    return jax.nn.logsumexp(gamma2 * ops.cosine(contexts, text.words), axis=-1, where=text.word_mask)


def sentence_scores(overall: Float[Array, "I D"], sentence: Float[Array, "B D"]) -> Float[Array, "I B"]:
    return ops.unit(overall) @ ops.unit(sentence).T


def matching_loss(logits: Float[Array, "B B"], related: Bool[Array, "B B"]) -> Scalar:
    """The sum of the cross-entropies in both directions. The diagonal is right; related pairs are left out."""
    allowed = ~related | jnp.eye(len(logits), dtype=bool)
    by_image, by_caption = (jax.nn.logsumexp(logits, axis, where=allowed) for axis in (1, 0))
    return jnp.mean(by_image + by_caption - 2 * jnp.diagonal(logits))


def loss(
    image: ImageFeatures,
    text: Text,
    related: Bool[Array, "B B"],
    group_size: int,
    gamma1: float,
    gamma2: float,
    gamma3: float,
) -> dict[str, Scalar]:
    """The loss of the sentences and, if the images have regions, of the words. Their sum is the DAMSM loss.

    Negatives come from equal runs of at most `group_size` examples, so the cost grows with B and not with B².
    """

    def within_group(image: ImageFeatures, text: Text, related: Bool[Array, "G G"]) -> dict[str, Scalar]:
        scores = {"sentence": sentence_scores(image.overall, text.sentence)}
        if image.regions is not None:
            scores["words"] = word_scores(image.regions, text, gamma1, gamma2)
        return {level: matching_loss(gamma3 * score, related) for level, score in scores.items()}

    groups = math.ceil(len(related) / group_size)
    size = len(related) // groups
    image, text = jax.tree.map(lambda x: x.reshape(groups, size, *x.shape[1:]), (image, text))
    same_group = jnp.eye(groups, dtype=bool)[:, None, :, None]
    blocks = jnp.any(related.reshape(groups, size, groups, size) & same_group, axis=2)
    return jax.tree.map(jnp.mean, jax.vmap(within_group)(image, text, blocks))


def _of_generator(inputs: LossInputs) -> Terms:
    group_size, gammas = inputs.config.train.damsm_group, inputs.config.damsm
    return loss(inputs.fake.features, inputs.text, inputs.related, group_size, **gammas)


LOSS = Loss(generator=_of_generator)
