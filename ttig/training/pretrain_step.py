"""The DAMSM pre-training step. `frozen` is the image encoder's pretrained backbone, or an empty dict."""

import jax
import jax.numpy as jnp
import optax

from ttig import ops, sharding
from ttig.build import Networks
from ttig.config import Config
from ttig.losses import damsm
from ttig.structs import Batch, ImageFeatures, Params, Scalar, Text
from ttig.training.objective import Terms
from ttig.training.state import Learner, PretrainState, Stream, adam, placeholder_batch, random_key


class Damsm:
    def __init__(self, config: Config, networks: Networks, train_images: int) -> None:
        self.config = config
        self.networks = networks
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
        text = self.networks.text_encoder.init(text_key, batch.word_ids)["params"]
        image = dict(self.networks.image_encoder.init(image_key, ops.from_pixels(batch.image))["params"])
        if self.config.image_encoder.backbone == "inception":
            del image["backbone"]
        return PretrainState(
            step=jnp.zeros((), jnp.int32),
            text_encoder=Learner.start(text, self.text_optimizer),
            image_encoder=Learner.start(image, self.image_optimizer),
        )

    def step(self, state: PretrainState, frozen: Params, batch: Batch) -> tuple[PretrainState, Terms]:
        def loss(text_params: Params, image_params: Params) -> tuple[Scalar, Terms]:
            rngs = {"dropout": random_key(self.config, Stream.DROPOUT, state.step)}
            text_encoder = self.networks.text_encoder.bind({"params": text_params}, rngs=rngs)
            text = text_encoder(batch.word_ids, self.config.pretrain.dropout)
            image = self._encode_images(image_params | frozen, batch)
            related = ops.related(batch.image_id, batch.word_ids)
            terms = damsm.loss(image, text, related, self.config.pretrain.damsm_group, **self.config.damsm)
            total = terms["words"] + terms["sentence"]
            return total, {f"damsm/{name}": term for name, term in (terms | {"total": total}).items()}

        params = sharding.gathered((state.text_encoder.params, state.image_encoder.params))
        (text_grads, image_grads), terms = jax.grad(loss, argnums=(0, 1), has_aux=True)(*params)
        return PretrainState(
            step=state.step + 1,
            text_encoder=state.text_encoder.update(text_grads, self.text_optimizer),
            image_encoder=state.image_encoder.update(image_grads, self.image_optimizer),
        ), terms

    def embed(self, params: tuple[Params, Params], frozen: Params, batch: Batch) -> tuple[jax.Array, ...]:
        """The global vectors of the images and of their captions, then the image ids and word ids."""
        text_params, image_params = params
        text: Text = self.networks.text_encoder.bind({"params": text_params})(batch.word_ids)
        return self._encode_images(image_params | frozen, batch).overall, text.sentence, batch.image_id, batch.word_ids

    def _encode_images(self, params: Params, batch: Batch) -> ImageFeatures:
        return self.networks.image_encoder.bind({"params": params})(ops.from_pixels(batch.image))
