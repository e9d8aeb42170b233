"""What changes during training, what does not, and how both begin."""

import enum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, PRNGKeyArray

from ttig.config import Config
from ttig.storage.encoders import Encoders
from ttig.storage.importers import pretrained
from ttig.structs import Batch, Params, Scalar


class Learner(NamedTuple):
    """Weights and their optimiser's state."""

    params: Params
    optimizer_state: optax.OptState

    @classmethod
    def start(cls, params: Params, optimizer: optax.GradientTransformation) -> "Learner":
        return cls(params, optimizer.init(params))

    def update(self, grads: Params, optimizer: optax.GradientTransformation, pace: Scalar | float = 1.0) -> "Learner":
        """`pace` multiplies the learning rate."""
        updates, optimizer_state = optimizer.update(grads, self.optimizer_state, self.params)
        updates = jax.tree.map(lambda update: pace * update, updates)
        return Learner(optax.apply_updates(self.params, updates), optimizer_state)


class PretrainState(NamedTuple):
    step: Int[Array, ""]
    text_encoder: Learner
    image_encoder: Learner  # Without its backbone, if that is frozen.


class GanState(NamedTuple):
    step: Int[Array, ""]
    generator: Learner
    discriminators: Learner
    ema: Params  # The generator to sample from: "params", and "batch_stats" as of the last checkpoint.


class Frozen(NamedTuple):
    """Weights that the GAN reads. As an argument, they stay out of checkpoints and compiled constants."""

    text_encoder: Params
    image_encoder: Params
    vgg: Params  # Empty unless the perceptual loss uses it.

    @classmethod
    def load(cls, config: Config, encoders: Encoders) -> "Frozen":
        uses_vgg = config.loss.perceptual and config.perceptual_network == "vgg"
        return cls(
            text_encoder=encoders.text_encoder,
            image_encoder=encoders.image_encoder | pretrained.frozen_backbone(config, encoders.towers),
            vgg=pretrained.load(config.pretrained.vgg, "vgg") if uses_vgg else {},
        )


class Stream(enum.IntEnum):
    """The independent uses of randomness."""

    WEIGHTS = 0
    DROPOUT = 1
    NOISE = 2
    CROPS = 3
    CALIBRATION = 4
    PREVIEW = 5


def random_key(config: Config, stream: Stream, step: int | Int[Array, ""] = 0) -> PRNGKeyArray:
    """Randomness is a function of the seed and the step, so that resuming needs no generator state."""
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(config.seed), int(stream)), step)


def cooled(step: Scalar, phase: Config) -> Scalar | float:
    """The share of the learning rates that is left at this step. `phase` is `config.pretrain` or `config.train`."""
    return jnp.minimum(1.0, (phase.steps - step) / (phase.cooldown * phase.steps)) if phase.cooldown else 1.0


def placeholder_batch(config: Config) -> Batch:
    """One blank example, from which the networks learn their shapes."""
    size = config.generator.image_size
    return Batch(
        image=jnp.zeros((1, size, size, 3), jnp.uint8),
        segmentation=jnp.zeros((1, size, size), jnp.uint8),
        word_ids=jnp.ones((1, 1), jnp.int32),
        image_id=jnp.zeros(1, jnp.int32),
    )
