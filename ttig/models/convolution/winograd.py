"""Winograd's convolution (Lavin and Gray, 2016), which takes 2.6 to 4 times fewer multiplications.

Each tile d of the image gives the outputs Aᵀ[(G k Gᵀ) ⊙ (Bᵀ d B)]A. Summed over channels, the product in the middle
is one matmul for each of its entries. A few tiles go through at a time, so that they stay in the CPU's cache.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

_TILES = (4, 3)  # Their sides. Larger ones would save little more, and round worse.
_POINTS = (0, 1, -1, 0.5, -2, 2, -0.5)  # Where the polynomials are evaluated. Larger ones would round worse.
_TILES_AT_ONCE = 512


class Scheme(NamedTuple):
    """The algorithm along one axis."""

    data: Float[np.ndarray, "P inputs"]  # Bᵀ
    kernel: Float[np.ndarray, "P taps"]  # G
    output: Float[np.ndarray, "outputs P"]  # Aᵀ
    step: int  # From one tile's first input to the next one's.


def _plain(taps: int, tile: int) -> Scheme:
    """Toom-Cook: evaluate at P points, of which the last is infinity, multiply, and interpolate."""
    count = tile + taps - 1

    def evaluate(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: count - 1], terms, increasing=True), np.eye(terms)[-1]])

    return Scheme(np.linalg.inv(evaluate(count)).T, evaluate(taps), evaluate(tile).T, tile)


def _halving(tile: int) -> Scheme:
    """Four taps with stride 2 are two taps on the even inputs, plus two on the odd ones."""
    data, kernel, output, _ = _plain(2, tile)
    data, kernel = (np.vstack([np.kron(matrix, parity) for parity in np.eye(2)]) for matrix in (data, kernel))
    return Scheme(data, kernel, np.hstack([output, output]), 2 * tile)


def _doubling(tile: int) -> Scheme:
    """The transpose of halving: two taps make the even outputs, and two the odd ones, from one input later."""
    data, kernel, output, _ = _plain(2, tile)
    return Scheme(
        np.vstack([np.pad(data, ((0, 0), (shift, 1 - shift))) for shift in (0, 1)]),
        np.vstack([np.kron(kernel, parity) for parity in np.eye(2)]),
        np.hstack([np.kron(output, parity[:, None]) for parity in np.eye(2)]),
        tile,
    )


def _cheapest_scheme(taps: int, scale: float, side: int) -> Scheme:
    """For an output of this side. Smaller tiles win where larger ones would overhang it."""
    make = {0.5: _halving, 2: _doubling}.get(scale, functools.partial(_plain, taps))
    return min(map(make, _TILES), key=lambda scheme: math.ceil(side / len(scheme.output)) * len(scheme.data))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def convolve(x: Float[Array, "B H W C"], kernel: Float[Array, "k k C O"], scale: float, padding: int) -> Array:
    """With `scale` 1, a kernel of up to 5×5. With 1/2 (stride 2) or 2 (its transpose), 4×4 and a padding of 1."""
    return _convolve(x, kernel, scale, padding)[0]


def _forward(x: Array, kernel: Array, scale: float, padding: int) -> tuple[Array, tuple[Array, Array]]:
    return convolve(x, kernel, scale, padding), (x, kernel)


def _backward(scale: float, padding: int, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    """⟨conv(x, k), g⟩ = ⟨x, conv(g, flip(k))⟩, so one pass over g's tiles gives both gradients."""
    x, kernel = saved
    padding = len(kernel) - 1 - padding if scale == 1 else padding
    return _convolve(grad, kernel, 1 / scale, padding, partner=x)


convolve.defvjp(_forward, _backward)


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def _convolve(x: Array, kernel: Array, scale: float, padding: int, partner: Array | None = None) -> tuple[Array, Array]:
    """The convolution y. Given a partner, the kernel is flipped first, and ∂⟨y, partner⟩/∂kernel comes too."""
    height, width = (n + 2 * padding - len(kernel) + 1 if scale == 1 else int(n * scale) for n in x.shape[1:3])
    scheme = _cheapest_scheme(len(kernel), scale, height)
    if partner is not None:
        scheme = scheme._replace(kernel=scheme.kernel[:, ::-1])
    side, window = len(scheme.output), scheme.data.shape[1]
    grid = -(-height // side), -(-width // side)
    rows = len(x) * grid[0]
    # At least two turns: XLA would unroll one, and then compute each pixel of x anew for every tile that has it.
    turns = max(-(-rows * grid[1] // _TILES_AT_ONCE), 2)
    at_once = -(-rows // turns)
    weights = _transform(scheme.kernel, kernel)
    inputs = _pixel_numbers(x, grid, at_once, window, scheme.step, padding)
    outputs = _pixel_numbers(x if partner is None else partner, grid, at_once, side, side, 0)

    def convolve_rows(index: Array, results: tuple[Array, Array]) -> tuple[Array, Array]:
        y, total = results
        tiles = _transform(scheme.data, _gather(x, inputs[index]))
        if partner is None:
            products = jnp.einsum("ijtc,ijco->ijto", tiles, weights)
        else:
            products = jnp.einsum("ijto,ijco->ijtc", tiles, weights)
            others = _transform(scheme.output.T, _gather(partner, outputs[index]))
            total += jnp.einsum("ijtc,ijto->ijco", others, tiles)
        done = _transform(scheme.output, products).reshape(side, side, at_once, grid[1], -1)
        return jax.lax.dynamic_update_index_in_dim(y, done.transpose(2, 0, 3, 1, 4), index, 0), total

    # Any filling will do. XLA would share a constant one between layers, and hold it for the whole step.
    channels = kernel.shape[3 if partner is None else 2]
    y = jnp.full((len(inputs), at_once, side, grid[1], side, channels), x[0, 0, 0, 0])
    y, total = jax.lax.fori_loop(0, len(y), convolve_rows, (y, jnp.zeros_like(weights)))
    y = y.reshape(-1, side, grid[1] * side, channels)[:rows].reshape(len(x), grid[0] * side, -1, channels)
    return y[:, :height, :width], _transform(scheme.kernel.T, total)


def _transform(matrix: Float[np.ndarray, "m n"], tiles: Float[Array, "n n A C"]) -> Float[Array, "m m A C"]:
    """M d Mᵀ for every tile d."""
    (m, n), factor = matrix.shape, matrix.astype(tiles.dtype)
    halfway = (factor @ tiles.reshape(n, -1)).reshape(m, n, -1)
    return (np.broadcast_to(factor, (m, m, n)) @ halfway).reshape(m, m, *tiles.shape[2:])


def _pixel_numbers(
    x: Float[Array, "B H W C"], grid: tuple[int, int], at_once: int, side: int, step: int, padding: int
) -> Int[Array, "_ side side T"]:
    """Where the tiles are in the flattened batch, in groups of `at_once` rows of tiles. Beyond an image, -1."""
    batch, height, width, _ = x.shape
    count = batch * grid[0] + -batch * grid[0] % at_once
    images, rows = jnp.divmod(jnp.arange(count).reshape(-1, 1, 1, at_once, 1), grid[0])
    within = jnp.arange(side)[:, None, None] - padding
    top, left = rows * step + within[:, None], jnp.arange(grid[1]) * step + within
    inside = (images < batch) & (top >= 0) & (top < height) & (left >= 0) & (left < width)
    return jnp.where(inside, (images * height + top) * width + left, -1).reshape(len(rows), side, side, -1)


def _gather(x: Float[Array, "B H W C"], numbers: Int[Array, "*T"]) -> Float[Array, "*T C"]:
    pixels = x.reshape(-1, x.shape[-1]).at[numbers].get(mode="clip", wrap_negative_indices=False)
    return jnp.where(numbers[..., None] >= 0, pixels, 0)
