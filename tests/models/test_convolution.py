"""Every algorithm against the definition in NumPy, and its gradients against XLA's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.support import naive_conv
from ttig.models import convolution
from ttig.models.convolution import direct, schemes, winograd
from ttig.models.convolution.schemes import Form
from ttig.runtime import sharding


def xla_conv(x, kernel, stride=1, padding=((1, 1), (1, 1))):
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def assert_same_gradients(ours, theirs, *args):
    found, expected = (jax.jit(jax.grad(lambda *a, f=f: jnp.sin(f(*a)).sum(), (0, 1)))(*args) for f in (ours, theirs))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=2e-4 * np.abs(b).max())


@pytest.fixture(params=["patches", "winograd"])
def algorithm(request, monkeypatch):
    monkeypatch.setattr(convolution, "_LEAST_MULTIPLICATIONS", 0)
    monkeypatch.setattr(convolution, "_winograd_pays", lambda *_: request.param == "winograd")
    monkeypatch.setattr(winograd, "_TILES_AT_ONCE", 14)  # The last group of tiles is not full.
    monkeypatch.setattr(convolution, "_FEW_PIXELS", 0 if request.param == "winograd" else 10**9)
    return request.param


@pytest.mark.parametrize(("taps", "stride", "margin"), [(3, 1, 1), (3, 1, 0), (5, 1, 2), (4, 2, 1)])
def test_convolution_with_ragged_tiles(algorithm, taps, stride, margin):
    rng, padding = np.random.default_rng(0), ((margin, margin),) * 2
    x, kernel = rng.normal(size=(5, 18, 10, 5)), rng.normal(size=(taps, taps, 5, 17)) / 5
    ours = jax.jit(lambda *args: convolution.convolve(*args, stride, padding))
    program = ours.lower(x, kernel).as_text()
    assert "stablehlo.convolution" not in program
    assert ("stablehlo.while" in program) == (algorithm == "winograd")
    np.testing.assert_allclose(ours(x, kernel), naive_conv(x, kernel, stride, padding), atol=1e-4)
    assert_same_gradients(ours, lambda *args: xla_conv(*args, stride, padding), x, kernel)


def test_upsampling_equals_repeating_pixels_and_convolving(algorithm):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(3, 9, 5, 6)), rng.normal(size=(3, 3, 6, 17)) / 5
    ours = jax.jit(lambda *args: convolution.upsample_and_convolve(*args))
    assert ("stablehlo.while" in ours.lower(x, kernel).as_text()) == (algorithm == "winograd")
    np.testing.assert_allclose(ours(x, kernel), naive_conv(x.repeat(2, 1).repeat(2, 2), kernel), atol=1e-4)
    assert_same_gradients(ours, lambda x, k: xla_conv(x.repeat(2, 1).repeat(2, 2), k), x, kernel)


def test_an_accelerators_upsampling_equals_repeating_pixels_and_convolving(monkeypatch):
    monkeypatch.setattr(convolution, "_on_cpu", lambda: False)
    rng = np.random.default_rng(0)
    x, kernel = np.float32(rng.normal(size=(3, 9, 5, 6))), np.float32(rng.normal(size=(3, 3, 6, 17)) / 5)
    expected = naive_conv(x.repeat(2, 1).repeat(2, 2), kernel)
    np.testing.assert_allclose(convolution.upsample_and_convolve(x, kernel), expected, atol=1e-4)


@pytest.mark.parametrize("form", Form)
def test_every_scheme_is_its_forms_convolution(form):
    """Along one axis, for each size of tile. Which one a layer takes depends on its batch."""
    rng, taps = np.random.default_rng(0), 4 if form in (Form.STRIDED, Form.TRANSPOSED) else 3
    for scheme in schemes.choices(form, taps):
        inputs, kernel = rng.normal(size=scheme.data.shape[1]), rng.normal(size=taps)
        spread = {Form.REPEATED: inputs.repeat(2)[1:-1], Form.TRANSPOSED: np.kron(inputs, [1, 0])[:-1]}
        sums = np.correlate(spread.get(form, inputs), kernel)
        expected = {Form.STRIDED: sums[::2], Form.POOLED: sums[:-1:2] + sums[1::2]}.get(form, sums)
        np.testing.assert_allclose(scheme.output @ (scheme.kernel @ kernel * (scheme.data @ inputs)), expected)


@pytest.mark.parametrize("outputs", [4, direct._MANY_CHANNELS])
@pytest.mark.parametrize(
    ("taps", "stride", "padding"),
    [
        ((3, 3), 1, ((1, 1), (1, 1))),
        ((1, 7), 1, ((0, 0), (3, 3))),
        ((2, 2), 1, ((1, 0), (0, 1))),
        ((3, 3), 2, ((0, 0), (0, 0))),
        ((4, 4), 2, ((1, 1), (1, 1))),
        ((7, 7), 2, ((3, 3), (3, 3))),
    ],
)
def test_the_direct_convolutions_gradients_are_xlas(taps, stride, padding, outputs):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(2, 9, 12, 3)), rng.normal(size=(*taps, 3, outputs)) / 5
    ours, theirs = (lambda *args, f=f: f(*args, stride, padding) for f in (direct.convolve, xla_conv))
    assert_same_gradients(ours, theirs, x, kernel)


def test_bfloat16_upsampling_and_its_gradients_are_within_rounding():
    rng = np.random.default_rng(0)
    x, kernel, grad = (np.float32(rng.normal(size=s)) for s in ((3, 9, 5, 16), (3, 3, 16, 24), (3, 18, 10, 24)))

    def results(function):
        y, pull_back = jax.vjp(function, x, kernel)
        return y, *pull_back(grad)

    def halved(x, kernel):
        return convolution.upsample_and_convolve(x.astype(jnp.bfloat16), kernel).astype(jnp.float32)

    exact = results(lambda x, kernel: xla_conv(x.repeat(2, 1).repeat(2, 2), kernel))
    for found, expected in zip(sharding.jit(lambda: results(halved))(), exact, strict=True):
        np.testing.assert_allclose(found, expected, atol=0.02 * np.abs(expected).max())


@pytest.mark.parametrize("side", [6, 12])
def test_each_of_several_devices_convolves_its_own_images(algorithm, side):
    """A side of 6 takes the smaller tiles."""
    rng, mesh = np.random.default_rng(0), sharding.make_mesh(4)
    x, kernel = np.float32(rng.normal(size=(8, side, side, 5))), np.float32(rng.normal(size=(3, 3, 5, 17)) / 5)

    def gradient(conv):
        return jax.grad(lambda kernel, _, x: jnp.sin(conv(x, kernel, 1, ((1, 1), (1, 1)))).sum())

    ours = sharding.jit_over(mesh, gradient(convolution.convolve)).lower(kernel, {}, x).compile()
    assert "all-gather" not in ours.as_text()
    np.testing.assert_allclose(ours(kernel, {}, x), gradient(xla_conv)(kernel, {}, x), atol=2e-3)


@pytest.mark.parametrize(
    ("mesh", "dtype", "own"),
    [
        (lambda: sharding.make_mesh(1).abstract_mesh, "float32", True),
        (lambda: sharding.make_mesh(1).abstract_mesh, "bfloat16", False),
        (lambda: sharding.make_mesh(4).abstract_mesh, "float32", True),
        (lambda: sharding.abstract_mesh(1), "float32", False),
    ],
)
def test_only_float32_on_a_cpu_leaves_xlas_convolution(mesh, dtype, own):
    x, kernel = (jax.ShapeDtypeStruct(shape, dtype) for shape in ((8, 64, 64, 48), (3, 3, 48, 96)))
    with jax.sharding.use_abstract_mesh(mesh()):
        traced = jax.make_jaxpr(lambda *args: convolution.convolve(*args, 1, ((1, 1), (1, 1))))(x, kernel)
    assert ("conv_general_dilated" not in str(traced)) == own
