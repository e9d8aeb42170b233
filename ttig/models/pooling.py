"""Pooling. On a CPU, Flax's averages are not vectorised, and the gradient of its maximum builds four index arrays."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int8


def average_pool(x: Float[Array, "B H W C"], counts_padding: bool) -> Float[Array, "B H W C"]:
    """Over every 3×3 pixels."""
    height, width = x.shape[1:3]

    def sums(values: Array) -> Array:
        # Fused with the sums, the padding would keep them from being vectorised.
        padded = jax.lax.optimization_barrier(jnp.pad(values, ((0, 0), (1, 1), (1, 1), (0, 0))))
        taps = [padded[:, top : top + height, left : left + width] for top, left in np.ndindex(3, 3)]
        return functools.reduce(jnp.add, taps)

    exact = x.astype(jnp.float32)
    return (sums(exact) / (9 if counts_padding else sums(jnp.ones((1, height, width, 1))))).astype(x.dtype)


def max_pool(x: Float[Array, "B H W C"], window: int) -> Float[Array, "B _ _ C"]:
    """With stride 2 and no padding."""
    return _pool(x, window, x.shape[1:3])


def _taps(x: Array, window: int) -> list[Array]:
    height, width = (side - window + 1 for side in x.shape[1:3])
    return [x[:, top : top + height : 2, left : left + width : 2] for top, left in np.ndindex(window, window)]


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _pool(x: Array, window: int, size: tuple[int, ...]) -> Array:
    return functools.reduce(jnp.maximum, _taps(x, window))


def _forward(x: Array, window: int, size: tuple[int, ...]) -> tuple[Array, Int8[Array, "B _ _ C"]]:
    """Keeps only which tap won: of equal ones, the first."""
    y = _pool(x, window, size)
    winner = jnp.zeros(y.shape, jnp.int8)
    for number, tap in reversed(list(enumerate(_taps(x, window)))):
        winner = jnp.where(tap == y, number, winner)
    return y, winner


def _backward(window: int, size: tuple[int, ...], winner: Array, grad: Array) -> tuple[Array]:
    """Even and odd rows and columns are worked out apart, as each is then a sum of shifted copies."""
    batch, height, width, channels = grad.shape
    rows, columns = (math.ceil(side / 2) for side in size)
    reach = (window - 1) // 2
    border = (0, 0), (reach, rows - height), (reach, columns - width), (0, 0)
    # Fused with the sums, the padding would keep them from being vectorised.
    winner, grad = jax.lax.optimization_barrier((jnp.pad(winner, border), jnp.pad(grad, border)))

    def through(top: int, left: int) -> Array:
        shifted = np.s_[:, reach - top // 2 :, reach - left // 2 :]
        return jnp.where(winner == top * window + left, grad, 0)[shifted][:, :rows, :columns]

    def phase(row: int, column: int) -> Array:
        taps = itertools.product(range(row, window, 2), range(column, window, 2))
        return functools.reduce(jnp.add, itertools.starmap(through, taps))

    phases = jax.lax.optimization_barrier([[phase(row, 0), phase(row, 1)] for row in (0, 1)])
    woven = jnp.stack([jnp.stack(of_one_row, axis=3) for of_one_row in phases], axis=2)
    return (woven.reshape(batch, 2 * rows, 2 * columns, channels)[:, : size[0], : size[1]],)


_pool.defvjp(_forward, _backward)
