import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.support import flags, frozen_weights, random_batch, random_params, random_text, tiny_config
from ttig import build, config
from ttig.training.planning import AbstractStep
from ttig.training.step import Gan


def test_the_paper_sized_discriminators_have_the_parents_parameter_counts():
    settings = config.load("coco")
    state = jax.eval_shape(Gan(settings, build.networks(settings, 100)).initial_state)
    millions = [
        sum(x.size for x in jax.tree.leaves(params | {"region_projection": None})) / 1e6
        for params in state.discriminators.params.values()
    ]
    assert millions == pytest.approx([13.3, 42.8, 160.8], abs=0.05)
    assert state.generator.params["stem"]["dense"]["kernel"].shape == (200, 2 * 4 * 4 * 768)
    assert state.generator.params["stage3"]["residual2"]["conv1"]["kernel"].shape == (3, 3, 144, 288)


@pytest.mark.parametrize("stages", [1, 2, 4])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_any_number_of_stages_steps_with_float32_weights_and_losses(stages, precision):
    settings = tiny_config({"generator.stages": stages, "generator.image_size": 64, "precision": precision})
    networks, batch = build.networks(settings, 20), random_batch(64)
    gan = Gan(settings, networks)
    before = jax.eval_shape(gan.initial_state)
    traced = jax.jit(gan.step).trace(before, frozen_weights(networks, batch), batch)
    after, terms = traced.out_info
    assert networks.generator.sizes == (8, 16, 32, 64)[-stages:]
    assert [(x.shape, x.dtype) for x in jax.tree.leaves(after)] == [(x.shape, x.dtype) for x in jax.tree.leaves(before)]
    assert {term.dtype for term in terms.values()} == {jnp.dtype("float32")}
    convolutions = [line for line in traced.lower().as_text().splitlines() if "stablehlo.convolution" in line]
    assert {line.endswith("bf16>") for line in convolutions} == {precision == "bfloat16"}


def test_an_image_depends_on_neither_its_neighbours_nor_its_padding():
    networks = build.networks(tiny_config({"generator.residual_blocks": 1}), 20)
    generator, batch = networks.generator, random_batch(16)
    text_params = {"params": random_params(networks.text_encoder, batch.word_ids)}
    noise = generator.draw_noise(jax.random.key(0), 4)
    inputs = batch.segmentation, networks.text_encoder.apply(text_params, batch.word_ids), noise
    variables = {"params": random_params(generator, *inputs)}
    variables |= jax.jit(lambda: generator.apply(variables, *inputs, mutable="batch_stats")[1])()

    @jax.jit
    def generate(segmentation, word_ids, noise):
        return generator.apply(
            variables, segmentation, networks.text_encoder.apply(text_params, word_ids), noise
        ).images[-1]

    together = generate(batch.segmentation, batch.word_ids, noise)
    unpadded = batch.word_ids[1:2, :2]
    assert unpadded.all() and not batch.word_ids[1, 2:].any()  # noqa: PT018
    alone = generate(batch.segmentation[1:2], unpadded, jax.tree.map(lambda x: x[1:2], noise))
    np.testing.assert_allclose(alone[0], together[1], atol=1e-5)
    assert np.abs(together[0] - together[1]).mean() > 1e-2


@pytest.mark.parametrize("sees_mask", [False, True])
def test_the_discriminator_reads_the_mask_only_if_told_to(sees_mask):
    d = build.networks(tiny_config({"discriminator.sees_mask": sees_mask}), 20).discriminators["stage2"]
    images, sentence = np.random.default_rng(0).normal(size=(2, 16, 16, 4)), np.ones((2, 6))
    variables = {"params": random_params(d, images, sentence)}
    logits = [jax.jit(d.apply)(variables, images * [1, 1, 1, sign], sentence)[0] for sign in (1, -1)]
    assert np.array_equal(*logits) != sees_mask


@pytest.mark.parametrize("classes", [0, 2])
def test_the_generator_tells_classes_apart_only_with_labels(classes):
    networks, batch = build.networks(tiny_config(), 20, classes), random_batch(16)
    inputs = (
        random_text(np.random.default_rng(0), [1, 2, 3, 4], 5, 6),
        networks.generator.draw_noise(jax.random.key(0), 4),
    )
    variables = {"params": random_params(networks.generator, batch.segmentation, *inputs)}
    swapped = np.uint8([0, 2, 1])[batch.segmentation]
    images = [
        jax.jit(networks.generator.apply)(variables, ids, *inputs).images[-1] for ids in (batch.segmentation, swapped)
    ]
    assert np.array_equal(*images) == (classes == 0)


@pytest.mark.parametrize(
    ("changes", "term"),
    [
        ({"image_encoder.backbone": "vgg", "loss.head_structure": 1}, "discriminator/head_structure"),
        ({"image_encoder.backbone": "dinov2", "image_encoder.input_size": 56}, "generator/chamfer"),
        ({"image_encoder.backbone": "inception", "text.encoder": "lstm"}, "generator/variation"),
        ({"generator.stages": 3, "discriminator.width": 8}, "generator/patch/stage1"),
        ({"generator.mask_fusion": "concatenation", "generator.class_labels": True}, "generator/colour"),
    ],
)
def test_the_photo_recipe_steps_with_each_backbone_and_switch(changes, term):
    step = AbstractStep(config.load("photos64", flags(changes)))
    state, terms = jax.eval_shape(step.gan.step, step.state, step.frozen, step.batch)
    assert jax.tree.structure(state) == jax.tree.structure(step.state)
    assert terms[term].dtype == jnp.float32
