import flax.linen as nn
import jax
import numpy as np
import pytest

from tests.support import naive_conv, random_params, random_text, softmax
from ttig import ops
from ttig.models.affine import AffineCombination
from ttig.models.attention import ChannelAttention, SpatialAttention
from ttig.models.layers import leaky_relu
from ttig.models.normalisation import BatchNorm, GroupNorm, PixelNorm
from ttig.models.pooling import average_pool, max_pool


def test_batch_norm_keeps_stacked_batches_apart():
    x = np.random.default_rng(0).normal(size=(3, 2, 4, 5, 6)) + np.array([0, 3]).reshape(2, 1, 1, 1)
    x = x.astype("f")
    params = random_params(BatchNorm(), x)
    y = BatchNorm().apply({"params": params}, x)
    for index in range(2):
        part = x[:, index]
        expected = (part - part.mean((0, 1, 2))) / np.sqrt(part.var((0, 1, 2)) + 1e-5)
        np.testing.assert_allclose(y[:, index], expected * params["scale"] + params["bias"], atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "activation"), [((5, 6), nn.glu), ((3, 4, 5, 6), jax.nn.identity), ((3, 2, 4, 5, 6), leaky_relu)]
)
def test_batch_norms_own_gradient_equals_autodiffs(shape, activation):
    x = np.random.default_rng(0).normal(2, 3, size=shape).astype("f")
    params, axes = random_params(BatchNorm(), x), (0,) if len(shape) == 2 else (0, -3, -2)

    def naive(variables, x):
        standard = (x - x.mean(axes, keepdims=True)) / (x.var(axes, keepdims=True) + 1e-5) ** 0.5
        return activation(standard * variables["params"]["scale"] + variables["params"]["bias"])

    ours, expected = (
        jax.jit(jax.grad(lambda *args, f=f: jax.numpy.sin(3 * f(*args)).sum(), (0, 1)))({"params": params}, x)
        for f in (BatchNorm(activation).apply, naive)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4), ours, expected)


def test_batch_norm_reuses_recorded_statistics():
    x = np.random.default_rng(0).normal(size=(3, 4, 5, 6)).astype("f")
    variables = {"params": random_params(BatchNorm(), x)}
    together, recorded = BatchNorm().apply(variables, x, mutable="batch_stats")
    np.testing.assert_allclose(BatchNorm().apply(variables | recorded, x[:1]), together[:1], atol=1e-6)


def test_pixel_norm_scales_each_pixel_on_its_own():
    x = np.random.default_rng(0).normal(size=(3, 4, 5, 6)).astype("f")
    params = random_params(PixelNorm(), x)
    expected = x / np.sqrt(np.square(x).mean(-1, keepdims=True) + 1e-5) * params["scale"] + params["bias"]
    np.testing.assert_allclose(PixelNorm().apply({"params": params}, x), expected, atol=1e-5)


def test_acm_is_h_times_w_plus_b():
    rng = np.random.default_rng(0)
    h, layout = rng.normal(size=(2, 4, 5, 6)).astype("f"), rng.integers(0, 2, (2, 8, 10, 1)).astype("f")
    p = random_params(AffineCombination(3), h, layout)
    encoded = naive_conv(layout, p["mask_encoder"]["kernel"], stride=2) + p["mask_encoder"]["bias"]
    both = naive_conv(np.maximum(encoded, 0.2 * encoded), p["affine"]["kernel"]) + p["affine"]["bias"]
    expected = h * (1 + both[..., :6]) + both[..., 6:]
    np.testing.assert_allclose(AffineCombination(3).apply({"params": p}, h, layout), expected, atol=1e-4)


@pytest.mark.parametrize("module", [SpatialAttention(), ChannelAttention()], ids=["spatial", "channel"])
def test_attention_reads_each_examples_own_words(module):
    rng = np.random.default_rng(0)
    h, text = rng.normal(size=(3, 4, 2, 6)).astype("f"), random_text(rng, [5, 1, 3], 5, 7)
    params = random_params(module, h, text)
    attended = np.asarray(module.apply({"params": params}, h, text))
    orient = np.transpose if isinstance(module, ChannelAttention) else np.asarray
    for index in range(3):
        words = text.words[index, text.word_mask[index]] @ params["projection"]["kernel"]
        expected = [softmax(words @ query) @ words for query in orient(h[index].reshape(8, 6))]
        np.testing.assert_allclose(orient(attended[index].reshape(8, 6)), expected, atol=1e-4)


@pytest.mark.parametrize("window", [2, 3])
def test_max_pool_and_its_gradient_equal_flaxs(window):
    x = np.random.default_rng(0).normal(size=(2, 7, 10, 3)).astype(np.float32)
    ours, theirs = (
        jax.vjp(pool, x) for pool in (lambda x: max_pool(x, window), lambda x: nn.max_pool(x, (window, window), (2, 2)))
    )
    np.testing.assert_array_equal(ours[0], theirs[0])
    np.testing.assert_allclose(ours[1](ours[0])[0], theirs[1](ours[0])[0], rtol=1e-6)


@pytest.mark.parametrize("counts_padding", [False, True])
def test_average_pool_equals_flaxs(counts_padding):
    x = np.random.default_rng(0).normal(size=(2, 7, 10, 3)).astype(np.float32)
    expected = nn.avg_pool(x, (3, 3), padding="SAME", count_include_pad=counts_padding)
    np.testing.assert_allclose(average_pool(x, counts_padding), expected, atol=1e-6)


def test_group_norm_standardises_each_group_of_each_image():
    x = np.float32(np.random.default_rng(0).normal(2, 3, size=(2, 3, 4, 5, 24)))
    params = random_params(GroupNorm(), x)
    groups = np.float64(x).reshape(2, 3, 20, 8, 3)
    standard = (groups - groups.mean((2, 4), keepdims=True)) / groups.std((2, 4), keepdims=True)
    expected = standard.reshape(x.shape) * params["scale"] + params["bias"]
    np.testing.assert_allclose(GroupNorm().apply({"params": params}, x), expected, atol=1e-4)


@pytest.mark.parametrize("size", [5, 12])
def test_resizing_equals_jaxs(size):
    x = np.float32(np.random.default_rng(0).normal(size=(2, 4, 8, 8, 3)))
    np.testing.assert_allclose(ops.resize(x, size), jax.image.resize(x, (2, 4, size, size, 3), "bilinear"), atol=1e-5)
