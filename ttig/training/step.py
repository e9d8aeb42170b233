"""The GAN's training step, and the other pure functions of its state."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray, UInt8

from ttig import ops
from ttig.build import Networks
from ttig.config import Config
from ttig.losses.base import Terms
from ttig.runtime import sharding
from ttig.structs import Batch, Generated, Noise, Params, Scalar, Text
from ttig.training import optimizers
from ttig.training.objective import HEADS_KEY, Fakes, Objective
from ttig.training.state import Frozen, GanState, Learner, Stream, cooled, placeholder_batch, random_key


class Gan:
    def __init__(self, config: Config, networks: Networks) -> None:
        self.config = config
        self.networks = networks
        self.objective = Objective(config, networks)
        self.generator_optimizer = optimizers.for_gan(config, config.train.generator_learning_rate)
        self.discriminator_optimizer = optimizers.for_gan(config, config.train.discriminator_learning_rate)

    def initial_state(self) -> GanState:
        key = random_key(self.config, Stream.WEIGHTS)
        generator_key, *keys = jax.random.split(key, 1 + len(self.networks.discriminators))
        batch = placeholder_batch(self.config)
        text, _ = self.networks.text_encoder.init_with_output(key, batch.word_ids)
        noise = self.networks.generator.draw_noise(key, 1)
        generator = self.networks.generator.init(generator_key, batch.segmentation, text, noise)
        discriminators = {
            stage: module.init(stage_key, jnp.zeros((1, module.size, module.size, 4)), text.sentence)["params"]
            for stage_key, (stage, module) in zip(keys, self.networks.discriminators.items(), strict=True)
        }
        if heads := self.networks.feature_heads:
            images, objects = ops.images_and_objects(batch)
            features, _ = self.networks.image_encoder.init_with_output(key, images, objects)
            condition = jnp.pad(text.sentence, ((0, 0), (0, self.config.image_encoder.variation_width)))
            one_view = jax.tree.map(lambda x: x[:, None], (features.pyramid, objects, condition))
            discriminators[HEADS_KEY] = heads.init(key, *one_view)["params"]
        batch_stats = jax.tree.map(jnp.zeros_like, generator.get("batch_stats", {}))
        return self.start_from(generator["params"], batch_stats, discriminators)

    def start_from(self, generator: Params, batch_stats: Params, discriminators: Params) -> GanState:
        return GanState(
            step=jnp.zeros((), jnp.int32),
            generator=Learner.start(generator, self.generator_optimizer),
            discriminators=Learner.start(discriminators, self.discriminator_optimizer),
            ema={"params": generator, "batch_stats": batch_stats},
        )

    def step(self, state: GanState, frozen: Frozen, batch: Batch) -> tuple[GanState, Terms]:
        return self.advance(state, frozen, batch, cooled(state.step, self.config.train))

    def advance(self, state: GanState, frozen: Frozen, batch: Batch, pace: Scalar | float) -> tuple[GanState, Terms]:
        """Updates the discriminators, then the generator against the updated ones, at a `pace` times their rates.

        The generator runs once.
        """
        text, noise = self._inputs(frozen, batch, random_key(self.config, Stream.NOISE, state.step))
        targets = self.objective.targets(batch, frozen, text, noise, random_key(self.config, Stream.CROPS, state.step))

        def generate(params: Params) -> Generated:
            return self.networks.generator.bind({"params": params})(batch.segmentation, text, targets.noise)

        def make_fakes(params: Params) -> Fakes:
            return self.objective.fakes(self.objective.rematerialised(generate)(params), targets)

        def discriminator_loss(params: Params) -> tuple[Scalar, Terms]:
            return self._report("discriminator", self.objective.discriminator_terms(params, fakes, targets))

        def generator_loss(outputs: Fakes) -> tuple[Scalar, Terms]:
            terms = self.objective.generator_terms(whole(discriminators.params), outputs, targets)
            return self._report("generator", terms)

        whole = sharding.gathered
        fakes, pull_back = jax.vjp(make_fakes, whole(state.generator.params))
        grads, discriminator_terms = jax.grad(discriminator_loss, has_aux=True)(whole(state.discriminators.params))
        discriminators = state.discriminators.update(grads, self.discriminator_optimizer, pace)
        output_grads, generator_terms = jax.grad(generator_loss, has_aux=True)(fakes)
        generator = state.generator.update(pull_back(output_grads)[0], self.generator_optimizer, pace)

        # The warm-up keeps the random first weights out of a short run's average.
        decay = jnp.minimum(self.config.train.ema_decay, (1 + state.step) / (10 + state.step))
        ema = state.ema | {"params": optax.incremental_update(generator.params, state.ema["params"], 1 - decay)}
        return GanState(state.step + 1, generator, discriminators, ema), discriminator_terms | generator_terms

    def calibrator(self, mesh: Mesh, frozen: Frozen) -> Callable[[Sequence[Batch], GanState], GanState]:
        """Averaged weights have BatchNorm statistics of their own. The function returned measures them on batches."""
        measure = sharding.jit_over(mesh, self._batch_statistics)

        def calibrate(batches: Sequence[Batch], state: GanState) -> GanState:
            if not state.ema["batch_stats"]:
                return state
            measured = [measure(state.ema["params"], frozen, sharding.put_batch(mesh, batch)) for batch in batches]
            statistics = jax.tree.map(lambda *values: np.mean(values, axis=0), *jax.device_get(measured))
            return state._replace(ema=state.ema | {"batch_stats": sharding.put(statistics, sharding.replicated(mesh))})

        return calibrate

    def _batch_statistics(self, params: Params, frozen: Frozen, batch: Batch) -> Params:
        # The batch's first image id tells calibration batches apart, so that each has its own noise.
        key = random_key(self.config, Stream.CALIBRATION, batch.image_id[0])
        _, recorded = self.networks.generator.apply(
            {"params": params}, batch.segmentation, *self._inputs(frozen, batch, key), mutable="batch_stats"
        )
        return recorded["batch_stats"]

    def preview(self, ema: Params, frozen: Frozen, batch: Batch) -> list[UInt8[Array, "B _ _ 3"]]:
        """Each stage's images, from the same noise at every checkpoint."""
        inputs = self._inputs(frozen, batch, random_key(self.config, Stream.PREVIEW))
        generated = self.networks.generator.bind(ema)(batch.segmentation, *inputs)
        return [ops.to_pixels(images) for images in generated.images]

    def _inputs(self, frozen: Frozen, batch: Batch, key: PRNGKeyArray) -> tuple[Text, Noise]:
        text = self.networks.text_encoder.bind({"params": frozen.text_encoder})(batch.word_ids)
        return text, self.networks.generator.draw_noise(key, len(batch.word_ids))

    def _report(self, player: str, terms: Terms) -> tuple[Scalar, Terms]:
        total = self.objective.total(terms)
        return total, {f"{player}/{name}": term for name, term in (terms | {"total": total}).items()}
