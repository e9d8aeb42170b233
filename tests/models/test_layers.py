import flax.linen as nn
import jax
import numpy as np
import pytest

from tests.support import random_params, random_text, softmax
from ttig.models import convolution
from ttig.models.affine import AffineCombination
from ttig.models.attention import ChannelAttention, SpatialAttention
from ttig.models.layers import BatchNorm, max_pool


def naive_conv(x, kernel, stride=1, padding=((1, 1), (1, 1))):
    padded = np.pad(np.float64(x), ((0, 0), *padding, (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[:2], axis=(1, 2))
    return np.einsum("bhwcij,ijco->bhwo", windows[:, ::stride, ::stride], kernel)


def test_four_convolutions_equal_upsampling_then_one():
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(2, 4, 5, 6)), rng.normal(size=(3, 3, 6, 7))
    expected = naive_conv(x.repeat(2, axis=1).repeat(2, axis=2), kernel)
    np.testing.assert_allclose(jax.jit(convolution.upsample_and_convolve)(x, kernel), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("size", "stride", "padding"),
    [
        ((3, 3), 1, ((1, 1), (1, 1))),
        ((4, 4), 2, ((1, 1), (1, 1))),
        ((2, 2), 1, ((1, 0), (0, 1))),
        ((3, 1), 2, ((0, 0), (0, 0))),
    ],
)
def test_our_weight_gradient_equals_xlas(monkeypatch, size, stride, padding):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(6, 20, 18, 5)), rng.normal(size=(*size, 5, 7))

    def gradients(threshold):
        monkeypatch.setattr(convolution, "_LEAST_MULTIPLICATIONS", threshold)
        grad = jax.jit(
            jax.grad(lambda *args: jax.numpy.sin(convolution.convolve(*args, stride, padding)).sum(), (0, 1))
        )
        assert ("while" in grad.lower(x, kernel).as_text()) == (threshold == 0)
        return grad(x, kernel)

    for ours, xlas in zip(gradients(0), gradients(np.inf), strict=True):
        np.testing.assert_allclose(ours, xlas, atol=1e-3)


def test_batch_norm_keeps_stacked_batches_apart():
    x = np.random.default_rng(0).normal(size=(3, 2, 4, 5, 6)) + np.array([0, 3]).reshape(2, 1, 1, 1)
    x = x.astype("f")
    params = random_params(BatchNorm(), x)
    y = BatchNorm().apply({"params": params}, x)
    for index in range(2):
        part = x[:, index]
        expected = (part - part.mean((0, 1, 2))) / np.sqrt(part.var((0, 1, 2)) + 1e-5)
        np.testing.assert_allclose(y[:, index], expected * params["scale"] + params["bias"], atol=1e-4)


def test_batch_norm_reuses_recorded_statistics():
    x = np.random.default_rng(0).normal(size=(3, 4, 5, 6)).astype("f")
    variables = {"params": random_params(BatchNorm(), x)}
    together, recorded = BatchNorm().apply(variables, x, mutable="batch_stats")
    np.testing.assert_allclose(BatchNorm().apply(variables | recorded, x[:1]), together[:1], atol=1e-6)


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
