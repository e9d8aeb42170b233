"""The pre-training step, which teaches the text and image encoders to match each caption with its image."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from ttig import ops
from ttig.build import Networks
from ttig.config import Config
from ttig.losses import damsm
from ttig.losses.base import Terms
from ttig.models.backbones import BACKBONES
from ttig.models.image_encoder import ObjectEncoder
from ttig.models.text_encoders import TEXT_ENCODERS
from ttig.runtime import sharding
from ttig.structs import Batch, ImageFeatures, Params, Scalar, Text
from ttig.training.optimizers import adam
from ttig.training.state import Learner, PretrainState, Stream, cooled, placeholder_batch, random_key


class Fixed(NamedTuple):
    """The parts of each encoder's weights that pre-training does not change."""

    text_encoder: Params  # The words' vectors, if they come from a tower.
    image_encoder: Params  # A pretrained backbone, and the statistics of its features.


class Damsm:
    def __init__(self, config: Config, networks: Networks, train_images: int, text_waits: int = 0) -> None:
        """The text encoder stays as it is for the first `text_waits` steps."""
        self.config = config
        self.networks = networks
        self.text_waits = text_waits
        settings = config.pretrain
        learning_rate = optax.exponential_decay(
            settings.learning_rate,
            transition_steps=max(train_images // settings.batch_size, 1),
            decay_rate=settings.decay_per_epoch,
            staircase=True,
            end_value=settings.learning_rate / 10 if settings.decay_per_epoch < 1 else None,
        )
        self.image_optimizer = adam(config, learning_rate)
        self.text_optimizer = optax.chain(optax.clip_by_global_norm(settings.text_gradient_clip), self.image_optimizer)

    def initial_state(self) -> PretrainState:
        text_key, image_key = jax.random.split(random_key(self.config, Stream.WEIGHTS))
        batch = placeholder_batch(self.config)
        text = dict(self.networks.text_encoder.init(text_key, batch.word_ids)["params"])
        image = self.networks.image_encoder.init(image_key, *ops.images_and_objects(batch))["params"]
        image = {name: layer for name, layer in image.items() if "statistics" not in name}
        if BACKBONES[self.config.image_encoder.backbone].weights:
            del image["backbone"]
        if TEXT_ENCODERS[self.config.text.encoder].tower:
            del text["embedding"]
        return PretrainState(
            step=jnp.zeros((), jnp.int32),
            text_encoder=Learner.start(text, self.text_optimizer),
            image_encoder=Learner.start(image, self.image_optimizer),
        )

    def step(self, state: PretrainState, fixed: Fixed, batch: Batch) -> tuple[PretrainState, Terms]:
        settings = self.config.pretrain

        def loss(text_params: Params, image_params: Params) -> tuple[Scalar, Terms]:
            rngs = {"dropout": random_key(self.config, Stream.DROPOUT, state.step)}
            text_encoder = self.networks.text_encoder.bind({"params": text_params | fixed.text_encoder}, rngs=rngs)
            text = text_encoder(batch.word_ids, settings.dropout)
            image = self._encode_images(image_params | fixed.image_encoder, batch)
            related = ops.related(batch.image_id, batch.word_ids)
            terms = damsm.loss(image, text, related, settings.damsm_group, **self.config.damsm)
            total = sum(terms.values(), jnp.zeros(()))
            return total, {f"damsm/{name}": term for name, term in (terms | {"total": total}).items()}

        params = sharding.gathered((state.text_encoder.params, state.image_encoder.params))
        (text_grads, image_grads), terms = jax.grad(loss, argnums=(0, 1), has_aux=True)(*params)
        pace = cooled(state.step, settings)
        return PretrainState(
            step=state.step + 1,
            text_encoder=state.text_encoder.update(
                text_grads, self.text_optimizer, pace * (state.step >= self.text_waits)
            ),
            image_encoder=state.image_encoder.update(image_grads, self.image_optimizer, pace),
        ), terms

    def embed(self, params: tuple[Params, Params], fixed: Fixed, batch: Batch) -> tuple[jax.Array, ...]:
        """The global vectors of the images and of their captions, then the image ids and word ids."""
        text_params, image_params = params
        text: Text = self.networks.text_encoder.bind({"params": text_params | fixed.text_encoder})(batch.word_ids)
        image = self._encode_images(image_params | fixed.image_encoder, batch)
        return image.overall, text.sentence, batch.image_id, batch.word_ids

    def _encode_images(self, params: Params, batch: Batch) -> ImageFeatures:
        encoder = self.networks.image_encoder.bind({"params": params})
        if isinstance(encoder, ObjectEncoder):  # Its batches come from `feature_cache`.
            return ImageFeatures(regions=None, overall=encoder.head(batch.image))
        return encoder(*ops.images_and_objects(batch))
