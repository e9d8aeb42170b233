"""Runs the networks that the losses read, and then each loss that has a weight.

Terms are unweighted and named "loss" or "loss/part", where "loss" is the weight's name in `config.loss`.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from ttig import ops
from ttig.build import Networks
from ttig.config import Config
from ttig.errors import UserError
from ttig.losses import LOSSES
from ttig.losses.base import LossInputs, Pictures, Terms, Verdicts
from ttig.models import variation
from ttig.models.discriminator import Discriminator
from ttig.structs import Batch, Generated, ImageFeatures, Noise, Params, Scalar, Text
from ttig.training import views
from ttig.training.state import Frozen

HEADS_KEY = "feature_heads"  # Among the discriminators' weights.


class Targets(NamedTuple):
    """What generated images are compared with."""

    photos: Pictures
    objects: Sequence[Float[Array, "B _ _ 1"]]  # At every stage's size.
    text: Text
    related: Bool[Array, "B B"]
    crop_key: PRNGKeyArray
    noise: Noise  # The generator's, with the photos' variation in it.
    condition: Float[Array, "B _"]  # What the feature heads are told: the sentence, and that part of the noise.
    frozen: Frozen


class Fakes(NamedTuple):
    """The generator's outputs, and what the frozen image encoder sees in the last stage's."""

    generated: Generated
    features: ImageFeatures


@dataclasses.dataclass(frozen=True)
class Objective:
    config: Config
    networks: Networks

    def targets(self, batch: Batch, frozen: Frozen, text: Text, noise: Noise, crop_key: PRNGKeyArray) -> Targets:
        images, objects = ops.images_and_objects(batch)
        sizes = self.networks.generator.sizes
        features = self._encode(frozen, images, objects)
        own_variation = self._variation(frozen, features, text)
        condition = text.sentence
        if own_variation is not None:
            own_variation = variation.limited(own_variation)
            noise = variation.put_into(noise, own_variation)
            condition = jnp.concatenate([text.sentence, noise.z[:, : own_variation.shape[1]]], axis=-1)
        return Targets(
            photos=Pictures([ops.shrink(images, size) for size in sizes], features, own_variation),
            objects=[ops.shrink(objects, size) for size in sizes],
            text=text,
            related=ops.related(batch.image_id, batch.word_ids),
            crop_key=crop_key,
            noise=noise,
            condition=condition,
            frozen=frozen,
        )

    def fakes(self, generated: Generated, targets: Targets) -> Fakes:
        features = self.rematerialised(self._encode)(targets.frozen, generated.images[-1], targets.objects[-1])
        return Fakes(generated, features)

    def discriminator_terms(self, params: Params, fakes: Fakes, targets: Targets) -> Terms:
        weights = self.config.loss
        by_stages = views.Wanted(real=True, composites=weights.structure > 0, crops=weights.patch > 0)
        by_heads = views.Wanted(real=True, composites=weights.head_structure > 0, mismatched=weights.mismatch > 0)
        inputs = self._inputs(params, jax.lax.stop_gradient(fakes), targets, by_stages, by_heads)
        return self._terms("discriminator", inputs)

    def generator_terms(self, params: Params, fakes: Fakes, targets: Targets) -> Terms:
        """`params` are the discriminators'."""
        weights = self.config.loss
        by_stages = views.Wanted(real=False, composites=weights.generator_structure > 0, crops=weights.patch > 0)
        by_heads = views.Wanted(real=False, composites=False)
        inputs = self._inputs(jax.lax.stop_gradient(params), fakes, targets, by_stages, by_heads)
        return self._terms("generator", inputs)

    def total(self, terms: Terms) -> Scalar:
        return sum((self.config.loss[name.split("/")[0]] * term for name, term in terms.items()), jnp.zeros(()))

    def rematerialised[Result](self, function: Callable[..., Result]) -> Callable[..., Result]:
        """On request, drops the function's activations and computes them again for its backward pass."""
        return jax.checkpoint(function) if self.config.memory.rematerialise else function

    def _terms(self, player: Literal["generator", "discriminator"], inputs: LossInputs) -> Terms:
        terms: Terms = {}
        for name, loss in LOSSES.items():
            function = getattr(loss, player)
            if function and self.config.loss.get(name) and loss.applies_to(self.config):
                terms |= _named(name, self.rematerialised(functools.partial(function, inputs))())
        return terms

    def _inputs(
        self, params: Params, fakes: Fakes, targets: Targets, by_stages: views.Wanted, by_heads: views.Wanted
    ) -> LossInputs:
        generated, features = fakes
        return LossInputs(
            real=targets.photos,
            fake=Pictures(generated.images, features, self._variation(targets.frozen, features, targets.text)),
            objects=targets.objects[-1],
            text=targets.text,
            related=targets.related,
            other_text=ops.of_the_example_before(targets.text),
            differs=~jnp.diagonal(jnp.roll(targets.related, 1, axis=1)),
            mean=generated.mean,
            log_variance=generated.log_variance,
            verdicts=self._verdicts(params, generated, targets, by_stages),
            head_logits=self._head_logits(params, features, targets, by_heads),
            perceive=functools.partial(self._perceive, targets.frozen),
            config=self.config,
        )

    def _verdicts(
        self, params: Params, generated: Generated, targets: Targets, wanted: views.Wanted
    ) -> dict[str, Verdicts]:
        def of_stage(module: Discriminator, level: int, weights: Params, inputs: views.StageInputs) -> Verdicts:
            return views.stage_verdicts(module.bind({"params": weights}), level, inputs, wanted)

        inputs = views.StageInputs(
            targets.photos.stages, generated.images, targets.objects, targets.text.sentence, targets.crop_key
        )
        return {
            stage: self.rematerialised(functools.partial(of_stage, module, level))(params[stage], inputs)
            for level, (stage, module) in enumerate(self.networks.discriminators.items())
        }

    def _head_logits(
        self, params: Params, features: ImageFeatures, targets: Targets, wanted: views.Wanted
    ) -> dict[str, list[Array]]:
        if not self.networks.feature_heads:
            return {}
        real = views.HeadInputs(targets.photos.features.pyramid, targets.objects[-1], targets.condition)
        fake = real._replace(maps=features.pyramid)
        return views.head_logits(self.networks.feature_heads.bind({"params": params[HEADS_KEY]}), real, fake, wanted)

    def _encode(
        self, frozen: Frozen, images: Float[Array, "B H W 3"], objects: Float[Array, "B H W 1"]
    ) -> ImageFeatures:
        return self.networks.image_encoder.bind({"params": frozen.image_encoder})(images, objects)

    def _variation(self, frozen: Frozen, features: ImageFeatures, text: Text) -> Float[Array, "B K"] | None:
        if not self.networks.variation:
            return None
        measure = self.networks.variation.bind({"params": frozen.image_encoder["variation"]})
        assert features.pooled is not None
        return measure(features.pooled, text.sentence)

    def _perceive(self, frozen: Frozen, images: Float[Array, "B _ _ 3"]) -> Array:
        if self.config.perceptual_network == "vgg":
            return self.networks.vgg.bind({"params": frozen.vgg})(images).grid
        return self.networks.image_encoder.bind({"params": frozen.image_encoder}).first_layer(images)


def _named(loss: str, found: Scalar | Terms) -> Terms:
    terms = {f"{loss}/{part}": term for part, term in found.items()} if isinstance(found, dict) else {loss: found}
    for name, term in terms.items():
        if term is None or jnp.ndim(term):
            what = "nothing" if term is None else f"an array of shape {jnp.shape(term)}"
            raise UserError(f"The loss {name} returned {what}. It must return one number, such as a mean.")
    return terms
