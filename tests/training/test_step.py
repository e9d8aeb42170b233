"""The wiring of the GAN's step: who trains whom, in what order, and on how many devices."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tests.support import frozen_weights, random_batch, random_like, tiny_config
from ttig import build
from ttig.losses import conditional, structure
from ttig.runtime import sharding
from ttig.training.state import Learner, Stream, cooled, random_key
from ttig.training.step import Gan

RATE = 0.01
DISCRIMINATOR_TERMS = ["feature_heads", "conditional/stage1", "conditional/stage2", "patch/stage1"]
DISCRIMINATOR_TERMS += [f"{loss}/stage{stage}" for loss in ("structure", "word_level") for stage in (1, 2)]
GENERATOR_TERMS = [name.replace("structure", "generator_structure") for name in DISCRIMINATOR_TERMS]
DISCRIMINATOR_TERMS += ["mismatch/mask", "mismatch/text", "head_structure"]
GENERATOR_TERMS += ["damsm/sentence", "damsm/words", "kl", "perceptual", "chamfer", "colour"]


@pytest.fixture(scope="module")
def setup():
    """The paper's discriminator with every loss on. SGD makes each update show its gradient."""
    changes = {"discriminator.norm": "batch", "discriminator.sees_mask": False, "loss.generator_structure": 0.5}
    changes |= {
        "discriminator.feature_head_width": 3,
        "generator.stem_acm": True,
        "loss.chamfer": 0.6,
        "loss.colour": 0.8,
        "loss.mismatch": 0.7,
        "loss.head_structure": 0.4,
        "train.cooldown": 0.5,
    }
    config = tiny_config(changes | {"loss.perceptual": 0.3, "train.damsm_group": 4})
    networks, batch = build.networks(config, 20), random_batch(16, count=8)
    gan, frozen = Gan(config, networks), frozen_weights(networks, batch)
    state = random_like(jax.eval_shape(gan.initial_state))
    sgd = gan.generator_optimizer = gan.discriminator_optimizer = optax.sgd(RATE)
    state = state._replace(
        step=np.int32(3),
        generator=Learner.start(state.generator.params, sgd),
        discriminators=Learner.start(state.discriminators.params, sgd),
    )
    text = networks.text_encoder.apply({"params": frozen.text_encoder}, jnp.asarray(batch.word_ids))
    noise = networks.generator.draw_noise(random_key(config, Stream.NOISE, 3), 8)
    targets = gan.objective.targets(batch, frozen, text, noise, random_key(config, Stream.CROPS, 3))

    def generate(params):
        return networks.generator.apply({"params": params}, batch.segmentation, text, noise)

    def terms(generator, discriminators):
        fakes = gan.objective.fakes(gan.objective.rematerialised(generate)(generator), targets)
        return {
            "discriminator": gan.objective.discriminator_terms(discriminators, fakes, targets),
            "generator": gan.objective.generator_terms(discriminators, fakes, targets),
        }

    params = state.generator.params, state.discriminators.params
    zeros = jax.tree.map(lambda _: np.float32(0), jax.eval_shape(terms, *params))
    pull_back = sharding.jit(lambda weights, *params: jax.vjp(terms, *params)[1](weights))

    def gradients(player, weights, params=params):
        """Of a weighted sum of one player's terms, for the generator and for the discriminators."""
        return pull_back(zeros | {player: zeros[player] | jax.tree.map(np.float32, weights)}, *params)

    def step(devices, shard=False):
        mesh = sharding.make_mesh(devices)
        return sharding.jit_step(mesh, gan.step, sharding.state_layout(state, mesh, shard))(state, frozen, batch)

    return types.SimpleNamespace(**locals(), stepped=jax.device_get(step(1)))


def moved(grads):
    return {name for name, part in grads.items() if any(np.any(x) for x in jax.tree.leaves(part))}


def assert_close(actual, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4), actual, expected)


def test_every_term_is_reported(setup):
    expected = {f"discriminator/{name}" for name in [*DISCRIMINATOR_TERMS, "total"]}
    assert set(setup.stepped[1]) == expected | {f"generator/{name}" for name in [*GENERATOR_TERMS, "total"]}


@pytest.mark.parametrize("term", DISCRIMINATOR_TERMS)
def test_a_discriminator_term_trains_its_own_discriminator_alone(setup, term):
    generator, discriminators = setup.gradients("discriminator", {term: 1})
    assert moved(discriminators) == {"feature_heads" if term.startswith(("mismatch", "head_")) else term.split("/")[-1]}
    assert moved(generator) == set()


@pytest.mark.parametrize("term", GENERATOR_TERMS)
def test_a_generator_term_trains_the_generator_alone(setup, term):
    generator, discriminators = setup.gradients("generator", {term: 1})
    assert moved(discriminators) == set()
    # The first discriminator's patch loss judges crops of the second stage.
    reaches_stage2 = not term.endswith("stage1") or term.startswith("patch")
    expected = {"conditioning", "stem", "stage1", *["stage2"] * reaches_stage2}
    assert moved(generator) == ({"conditioning"} if term == "kl" else expected)


def test_the_generator_learns_against_the_updated_discriminators(setup):
    def weights(names):
        return {name: setup.config.loss[name.split("/")[0]] for name in names}

    def descend(params, grads):
        """The last of four steps is halfway through a cooldown of two."""
        return jax.tree.map(lambda p, g: p - RATE / 2 * g, params, jax.device_get(grads))

    generator, discriminators = setup.params
    discriminators = descend(discriminators, setup.gradients("discriminator", weights(DISCRIMINATOR_TERMS))[1])
    generator = descend(
        generator, setup.gradients("generator", weights(GENERATOR_TERMS), (generator, discriminators))[0]
    )
    state, _ = setup.stepped
    assert state.step == 4
    assert_close(state.discriminators.params, discriminators)
    assert_close(state.generator.params, generator)
    decay = (1 + 3) / (10 + 3)
    ema = jax.tree.map(lambda old, new: decay * old + (1 - decay) * new, setup.state.ema["params"], generator)
    assert_close(state.ema["params"], ema)


def test_the_rates_are_whole_until_the_cooldown(setup):
    assert [cooled(step, setup.config.train) for step in range(4)] == [1, 1, 1, 0.5]


def test_one_pass_over_all_batches_equals_a_pass_for_each(setup):
    apply = jax.jit(setup.networks.discriminators["stage2"].apply)

    def heads(images, sentence=setup.text.sentence):
        return conditional.Heads(*apply({"params": setup.params[1]["stage2"]}, images, sentence)[:2])

    real, objects = setup.batch.image / 127.5 - 1, np.float32(setup.batch.segmentation[..., None] > 0)
    fake = jax.jit(setup.generate)(setup.params[0]).images[1]
    wrong = heads(real, jnp.roll(setup.text.sentence, 1, axis=0)).conditional
    mixed = [heads(images).unconditional for images in structure.composites(real, fake, objects)]
    terms = setup.stepped[1]
    assert_close(terms["discriminator/structure/stage2"], structure.discriminator_loss(*mixed, objects))
    expected = conditional.discriminator_loss(heads(real), heads(fake), wrong, np.ones(8, bool))
    assert_close(terms["discriminator/conditional/stage2"], expected)


def test_four_devices_match_one(setup):
    assert_close(setup.step(4), setup.stepped)


@pytest.mark.thorough
def test_saving_memory_changes_no_result(setup, monkeypatch):
    monkeypatch.setitem(setup.config.memory, "rematerialise", True)
    state, terms = setup.step(4, shard=True)
    assert_close((state, terms), setup.stepped)
    kernel = state.generator.params["stem"]["dense"]["kernel"]
    assert kernel.addressable_shards[0].data.size == kernel.size / 4


def test_rematerialising_keeps_fewer_activations(setup, monkeypatch):
    def kept():
        pull_back = jax.eval_shape(lambda: jax.vjp(setup.terms, *setup.params)[1])
        return sum(array.size for array in jax.tree.leaves(pull_back))

    plain = kept()
    monkeypatch.setitem(setup.config.memory, "rematerialise", True)
    assert kept() < 0.7 * plain
