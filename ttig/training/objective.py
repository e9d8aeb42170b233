"""Which images each network sees, and which losses follow.

Terms are unweighted and named "loss" or "loss/part", where "loss" is the weight's name in `config.loss`.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from ttig import ops
from ttig.build import Networks
from ttig.config import Config
from ttig.losses import chamfer, colour, conditional, damsm, kl, patch, perceptual, structure, word_level
from ttig.losses import variation as variation_loss
from ttig.models import variation
from ttig.models.discriminator import Discriminator, Features
from ttig.structs import Batch, Generated, ImageFeatures, Noise, Params, Scalar, Text
from ttig.training.head_objective import FEATURE_HEADS, HeadObjective, View
from ttig.training.state import Frozen

Terms = dict[str, Scalar]


class Targets(NamedTuple):
    """What generated images are compared with. Images and masks come at every stage's size."""

    images: Sequence[Float[Array, "B _ _ 3"]]
    objects: Sequence[Float[Array, "B _ _ 1"]]
    text: Text
    related: Bool[Array, "B B"]
    crop_key: PRNGKeyArray
    noise: Noise  # The generator's, with the photos' variation in it.
    features: ImageFeatures | None  # Of the photos, if anything reads them.
    variation: Float[Array, "B K"] | None
    condition: Float[Array, "B _"]  # What the feature heads are told: the sentence, and that part of the noise.


class Others(NamedTuple):
    """Another example's text, with which a real image should be rejected."""

    text: Text
    differs: Bool[Array, " B"]  # False if it has the same photo or words.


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
        is_needed = self.networks.feature_heads or self.networks.variation or self.config.loss.chamfer
        features = self._encode(frozen, images, objects) if is_needed else None
        own_variation, condition = None, text.sentence
        if features and self.networks.variation:
            own_variation = variation.limited(self._variation(frozen, features, text))
            noise = variation.put_into(noise, own_variation)
            condition = jnp.concatenate([text.sentence, noise.z[:, : self.networks.variation.width]], axis=-1)
        return Targets(
            images=[ops.shrink(images, size) for size in self.networks.generator.sizes],
            objects=[ops.shrink(objects, size) for size in self.networks.generator.sizes],
            text=text,
            related=ops.related(batch.image_id, batch.word_ids),
            crop_key=crop_key,
            noise=noise,
            features=features,
            variation=own_variation,
            condition=condition,
        )

    def fakes(self, generated: Generated, frozen: Frozen, targets: Targets) -> Fakes:
        return Fakes(generated, self.rematerialised(self._encode)(frozen, generated.images[-1], targets.objects[-1]))

    def total(self, terms: Terms) -> Scalar:
        return sum((self.config.loss[name.split("/")[0]] * term for name, term in terms.items()), jnp.zeros(()))

    def rematerialised[Result](self, function: Callable[..., Result]) -> Callable[..., Result]:
        """On request, drops the function's activations and computes them again for its backward pass."""
        return jax.checkpoint(function) if self.config.memory.rematerialise else function

    def discriminator_terms(self, params: Params, fakes: Fakes, targets: Targets) -> Terms:
        generated, features = jax.lax.stop_gradient(fakes)
        terms = self._for_each_discriminator(self._train_discriminator, params, generated.images, targets)
        if (heads := self.networks.feature_heads) and targets.features:
            real, fake = _view(targets.features, targets), _view(features, targets)
            differs = _of_the_example_before(targets).differs
            terms |= HeadObjective(self.config, heads).discriminator_terms(params[FEATURE_HEADS], real, fake, differs)
        return self._enabled(terms)

    def generator_terms(self, fakes: Fakes, params: Params, frozen: Frozen, targets: Targets) -> Terms:
        """`params` are the discriminators'. Adversarial terms are named after the discriminator's stage."""
        params, (generated, features) = jax.lax.stop_gradient(params), fakes
        terms = self._for_each_discriminator(self._fool_discriminator, params, generated.images, targets)
        if generated.mean is not None and generated.log_variance is not None:
            terms["kl"] = kl.loss(generated.mean, generated.log_variance)
        if heads := self.networks.feature_heads:
            view = _view(features, targets)
            terms[FEATURE_HEADS] = HeadObjective(self.config, heads).generator_loss(params[FEATURE_HEADS], view)
        if self.config.loss.perceptual:
            terms["perceptual"] = self.rematerialised(self._perceptual_loss)(frozen, generated.images, targets)
        terms["colour"] = colour.loss(targets.images[-1], generated.images[-1], targets.objects[-1])
        if self.config.loss.chamfer and targets.features:
            # The finest map has too many pairs of positions.
            terms["chamfer"] = chamfer.loss(targets.features.pyramid[1:], features.pyramid[1:])
        if targets.variation is not None:
            terms["variation"] = variation_loss.loss(targets.variation, self._variation(frozen, features, targets.text))
        group_size = self.config.train.damsm_group
        matching = damsm.loss(features, targets.text, targets.related, group_size, **self.config.damsm)
        return self._enabled(terms | {f"damsm/{name}": term for name, term in matching.items()})

    def _for_each_discriminator(
        self, judge: Callable[..., Terms], params: Params, fakes: Sequence[Array], targets: Targets
    ) -> Terms:
        def judged(level: int, module: Discriminator, weights: Params, fakes: Sequence[Array]) -> Terms:
            return judge(module.bind({"params": weights}), level, fakes, targets)

        terms: Terms = {}
        for level, (stage, module) in enumerate(self.networks.discriminators.items()):
            found = self.rematerialised(functools.partial(judged, level, module))(params[stage], fakes)
            terms |= {f"{name}/{stage}": term for name, term in found.items()}
        return terms

    def _train_discriminator(self, d: Discriminator, level: int, fakes: Sequence[Array], targets: Targets) -> Terms:
        real, real_crops = self._views("real", targets.images, level, targets)
        fake, fake_crops = self._views("fake", fakes, level, targets)
        objects, text = targets.objects[level], targets.text
        mixed = structure.composites(real, fake, objects)._asdict() if self.config.loss.structure else {}
        seen = d.encode({"real": real, "fake": fake, **real_crops, **fake_crops, **mixed})

        other, differs = _of_the_example_before(targets)
        terms = {
            "conditional": conditional.discriminator_loss(
                real=_heads(d, seen["real"], text),
                fake=_heads(d, seen["fake"], text),
                mismatched=d.conditional(seen["real"], other.sentence),
                valid=differs,
            ),
            "word_level": word_level.discriminator_loss(d.regions(seen["real"]), text, other, differs),
        }
        if fake_crops:
            terms["patch"] = patch.discriminator_loss(
                real=[d.unconditional(seen[name]) for name in real_crops],
                fake=[d.unconditional(seen[name]) for name in fake_crops],
            )
        if mixed:
            logits = {name: d.unconditional(seen[name]) for name in mixed}
            terms["structure"] = structure.discriminator_loss(**logits, objects=objects)
        return terms

    def _fool_discriminator(self, d: Discriminator, level: int, fakes: Sequence[Array], targets: Targets) -> Terms:
        real, _ = self._views("real", targets.images, level, targets)
        fake, crops = self._views("fake", fakes, level, targets)
        objects = targets.objects[level]
        mixed = structure.composites(real, fake, objects)._asdict() if self.config.loss.generator_structure else {}
        seen = d.encode({"fake": fake, **crops, **mixed})
        terms = {
            "conditional": conditional.generator_loss(_heads(d, seen["fake"], targets.text)),
            "word_level": word_level.generator_loss(d.regions(seen["fake"]), targets.text),
        }
        if crops:
            terms["patch"] = patch.generator_loss([d.unconditional(seen[name]) for name in crops])
        if mixed:
            logits = {name: d.unconditional(seen[name]) for name in mixed}
            terms["generator_structure"] = structure.generator_loss(**logits, objects=objects)
        return terms

    def _views(
        self, name: str, images: Sequence[Array], level: int, targets: Targets
    ) -> tuple[Array, dict[str, Array]]:
        """A level's image, and named crops of each finer one at its size, with the mask as a fourth channel."""
        masked = [jnp.concatenate(pair, axis=-1) for pair in zip(images, targets.objects, strict=True)]
        finer = range(level + 1, len(images)) if self.config.loss.patch else ()
        keys = jax.random.split(targets.crop_key, (len(images), len(images)))
        size = images[level].shape[1]
        return masked[level], {f"{name}_crop{k}": patch.random_crops(keys[level, k], masked[k], size) for k in finer}

    def _encode(
        self, frozen: Frozen, images: Float[Array, "B H W 3"], objects: Float[Array, "B H W 1"]
    ) -> ImageFeatures:
        return self.networks.image_encoder.bind({"params": frozen.image_encoder})(images, objects)

    def _variation(self, frozen: Frozen, features: ImageFeatures, text: Text) -> Float[Array, "B K"]:
        assert self.networks.variation
        assert features.pooled is not None
        measure = self.networks.variation.bind({"params": frozen.image_encoder["variation"]})
        return measure(features.pooled, text.sentence)

    def _perceptual_loss(self, frozen: Frozen, fakes: Sequence[Array], targets: Targets) -> Scalar:
        def perceive(images: Array) -> Array:
            if self.config.perceptual_network == "vgg":
                return self.networks.vgg.bind({"params": frozen.vgg})(images).grid
            return self.networks.image_encoder.bind({"params": frozen.image_encoder}).first_layer(images)

        return perceptual.loss(real=list(map(perceive, targets.images)), fake=list(map(perceive, fakes)))

    def _enabled(self, terms: Terms) -> Terms:
        """Drops the terms of weight 0, which XLA then never computes."""
        return {name: term for name, term in terms.items() if self.config.loss[name.split("/")[0]]}


def _of_the_example_before(targets: Targets) -> Others:
    text = jax.tree.map(lambda x: jnp.roll(x, 1, axis=0), targets.text)
    return Others(text, differs=~jnp.diagonal(jnp.roll(targets.related, 1, axis=1)))


def _view(features: ImageFeatures, targets: Targets) -> View:
    return View(features.pyramid, targets.objects[-1], targets.condition)


def _heads(d: Discriminator, features: Features, text: Text) -> conditional.Heads:
    return conditional.Heads(d.unconditional(features), d.conditional(features, text.sentence))
