"""Winograd's convolution (Lavin and Gray, 2016), which takes 2.6 to 4 times fewer multiplications.

Each tile d of the image gives the outputs Aᵀ[(G k Gᵀ) ⊙ (Bᵀ d B)]A. Summed over channels, the product in the middle
is one matmul for each of its entries. A few tiles go through at a time, so that they stay in the CPU's cache.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ttig.models.convolution import schemes
from ttig.models.convolution.schemes import Form, Scheme

_TILES_AT_ONCE = 128
_WIDE_KERNEL = 2**15  # In inputs times outputs. Every turn reads the whole kernel, so a wider one takes longer turns.
_KERNEL_IN_TILES = 48  # Transforming and packing a kernel takes about as long as multiplying it by so many tiles.


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def convolve(x: Float[Array, "B H W C"], kernel: Float[Array, "k k C O"], form: Form, padding: int) -> Array:
    return _convolve(x, kernel, form, padding)


def _forward(x: Array, kernel: Array, form: Form, padding: int) -> tuple[Array, tuple[Array, Array]]:
    return convolve(x, kernel, form, padding), (x, kernel)


def _backward(form: Form, padding: int, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    """⟨conv(x, k), g⟩ = ⟨x, conv(g, flip(k))⟩, so one pass over g's tiles gives both gradients."""
    x, kernel = saved
    padding = len(kernel) - 1 - padding if form is Form.PLAIN else padding
    return _gradients(grad, kernel, form.adjoint, padding, x)


convolve.defvjp(_forward, _backward)


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def _convolve(x: Array, kernel: Array, form: Form, padding: int) -> Array:
    tiling = _Tiling.of(x, kernel, form, padding)
    scheme, inputs = tiling.scheme, tiling.inputs(x)
    weights = _transform(scheme.kernel, kernel)

    def one_turn(turn: Array | int, y: Array) -> Array:
        tiles = _transform(scheme.data, _gather(x, inputs[turn]))
        return tiling.store(y, turn, jnp.einsum("ijtc,ijco->ijto", tiles, weights))

    y = tiling.blank(x, channels=kernel.shape[3])
    return tiling.joined(_in_turns(len(y), one_turn, y))


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def _gradients(grad: Array, kernel: Array, form: Form, padding: int, x: Array) -> tuple[Array, Array]:
    """Of x, which is the convolution of `grad` with the flipped kernel, and of the kernel."""
    tiling = _Tiling.of(grad, kernel, form, padding)
    scheme, inputs, outputs = tiling.scheme, tiling.inputs(grad), tiling.outputs(x)
    flipping = scheme.kernel[:, ::-1]
    weights = _transform(flipping, kernel)

    def one_turn(turn: Array | int, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        of_x, of_weights = so_far
        tiles = _transform(scheme.data, _gather(grad, inputs[turn]))
        products = jnp.einsum("ijto,ijco->ijtc", tiles, weights)
        x_tiles = _transform(scheme.output.T, _gather(x, outputs[turn]))
        of_weights += jnp.einsum("ijtc,ijto->ijco", x_tiles, tiles)
        return tiling.store(of_x, turn, products), of_weights

    of_x = tiling.blank(grad, channels=kernel.shape[2])
    of_x, of_weights = _in_turns(len(of_x), one_turn, (of_x, jnp.zeros_like(weights)))
    return tiling.joined(of_x), _transform(flipping.T, of_weights)


def _in_turns(count: int, one_turn: Callable[[Array | int, Any], Any], start: Any) -> Any:
    return one_turn(0, start) if count == 1 else jax.lax.fori_loop(0, count, one_turn, start)


class _Tiling(NamedTuple):
    """How a batch's output is cut into square tiles, and how many rows of them go through in each turn."""

    scheme: Scheme
    shape: tuple[int, int, int]  # The output's batch size, height and width.
    grid: tuple[int, int]  # Tiles down and across an image.
    at_once: int
    padding: int

    @classmethod
    def of(cls, x: Float[Array, "B H W C"], kernel: Array, form: Form, padding: int) -> "_Tiling":
        """Smaller tiles win where larger ones would overhang the image, or be too few to pay for their kernel."""
        taps, _, channels, outputs = kernel.shape
        growth = 2 * padding - taps + 1 if form is Form.PLAIN else 0
        height, width = (int(n * form.scale) + growth for n in x.shape[1:3])

        def grid(scheme: Scheme) -> tuple[int, int]:
            return math.ceil(height / len(scheme.output)), math.ceil(width / len(scheme.output))

        def cost(scheme: Scheme) -> int:
            return len(scheme.data) ** 2 * (len(x) * math.prod(grid(scheme)) + _KERNEL_IN_TILES)

        scheme = min(schemes.choices(form, taps), key=cost)
        down, across = grid(scheme)
        most = _TILES_AT_ONCE * (4 if channels * outputs > _WIDE_KERNEL else 1)
        turns = math.ceil(len(x) * down * across / most)
        return cls(scheme, (len(x), height, width), (down, across), math.ceil(len(x) * down / turns), padding)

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

    def store(self, y: Array, turn: Array | int, products: Float[Array, "P P T O"]) -> Array:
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
    x = jax.lax.optimization_barrier(x)  # Else XLA would compute each pixel anew for every tile that has it.
    pixels = x.reshape(-1, x.shape[-1]).at[numbers].get(mode="clip", wrap_negative_indices=False)
    return jnp.where(numbers[..., None] >= 0, pixels, 0)
