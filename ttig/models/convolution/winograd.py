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
    return _convolve(x, kernel, scale, padding)


def _forward(x: Array, kernel: Array, scale: float, padding: int) -> tuple[Array, tuple[Array, Array]]:
    return convolve(x, kernel, scale, padding), (x, kernel)


def _backward(scale: float, padding: int, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    """⟨conv(x, k), g⟩ = ⟨x, conv(g, flip(k))⟩, so one pass over g's tiles gives both gradients."""
    x, kernel = saved
    padding = len(kernel) - 1 - padding if scale == 1 else padding
    return _gradients(grad, kernel, 1 / scale, padding, x)


convolve.defvjp(_forward, _backward)


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def _convolve(x: Array, kernel: Array, scale: float, padding: int) -> Array:
    tiling = _Tiling.of(x, len(kernel), scale, padding)
    scheme, inputs = tiling.scheme, tiling.inputs(x)
    weights = _transform(scheme.kernel, kernel)

    def one_turn(turn: Array, y: Array) -> Array:
        tiles = _transform(scheme.data, _gather(x, inputs[turn]))
        return tiling.store(y, turn, jnp.einsum("ijtc,ijco->ijto", tiles, weights))

    y = tiling.blank(x, channels=kernel.shape[3])
    return tiling.joined(jax.lax.fori_loop(0, len(y), one_turn, y))


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def _gradients(grad: Array, kernel: Array, scale: float, padding: int, x: Array) -> tuple[Array, Array]:
    """Of x, which is the convolution of `grad` with the flipped kernel, and of the kernel."""
    tiling = _Tiling.of(grad, len(kernel), scale, padding)
    scheme, inputs, outputs = tiling.scheme, tiling.inputs(grad), tiling.outputs(x)
    flipping = scheme.kernel[:, ::-1]
    weights = _transform(flipping, kernel)

    def one_turn(turn: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        of_x, of_weights = so_far
        tiles = _transform(scheme.data, _gather(grad, inputs[turn]))
        products = jnp.einsum("ijto,ijco->ijtc", tiles, weights)
        x_tiles = _transform(scheme.output.T, _gather(x, outputs[turn]))
        of_weights += jnp.einsum("ijtc,ijto->ijco", x_tiles, tiles)
        return tiling.store(of_x, turn, products), of_weights

    of_x = tiling.blank(grad, channels=kernel.shape[2])
    of_x, of_weights = jax.lax.fori_loop(0, len(of_x), one_turn, (of_x, jnp.zeros_like(weights)))
    return tiling.joined(of_x), _transform(flipping.T, of_weights)


class _Tiling(NamedTuple):
    """How a batch's output is cut into square tiles, and how many rows of them go through in each turn."""

    scheme: Scheme
    shape: tuple[int, int, int]  # The output's batch size, height and width.
    grid: tuple[int, int]  # Tiles down and across an image.
    at_once: int
    padding: int

    @classmethod
    def of(cls, x: Float[Array, "B H W C"], taps: int, scale: float, padding: int) -> "_Tiling":
        height, width = (n + 2 * padding - taps + 1 if scale == 1 else int(n * scale) for n in x.shape[1:3])
        scheme = _cheapest_scheme(taps, scale, height)
        down, across = (math.ceil(n / len(scheme.output)) for n in (height, width))
        rows = len(x) * down
        # At least two turns: XLA would unroll one, and then compute each pixel of x anew for every tile that has it.
        turns = max(math.ceil(rows * across / _TILES_AT_ONCE), 2)
        return cls(scheme, (len(x), height, width), (down, across), math.ceil(rows / turns), padding)

    @property
    def side(self) -> int:
        return len(self.scheme.output)

    def inputs(self, x: Array) -> Int[Array, "turns _ _ T"]:
        window = self.scheme.data.shape[1]
        return _pixel_numbers(x, self.grid, self.at_once, window, self.scheme.step, self.padding)

    def outputs(self, y: Array) -> Int[Array, "turns side side T"]:
        return _pixel_numbers(y, self.grid, self.at_once, self.side, self.side, 0)

    def blank(self, x: Array, channels: int) -> Array:
        """Any filling will do. XLA would share a constant one between layers, and hold it for the whole step."""
        down, across = self.grid
        turns = math.ceil(len(x) * down / self.at_once)
        return jnp.full((turns, self.at_once, self.side, across, self.side, channels), x[0, 0, 0, 0])

    def store(self, y: Array, turn: Array, products: Float[Array, "P P T O"]) -> Array:
        tiles = _transform(self.scheme.output, products).reshape(self.side, self.side, self.at_once, self.grid[1], -1)
        return jax.lax.dynamic_update_index_in_dim(y, tiles.transpose(2, 0, 3, 1, 4), turn, 0)

    def joined(self, y: Array) -> Float[Array, "B H W O"]:
        (batch, height, width), (down, across), channels = self.shape, self.grid, y.shape[-1]
        rows = y.reshape(-1, self.side, across * self.side, channels)[: batch * down]
        return rows.reshape(batch, down * self.side, -1, channels)[:, :height, :width]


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
