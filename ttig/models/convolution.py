"""The one convolution that every network uses."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Padding = tuple[tuple[int, int], tuple[int, int]]

# Output pixels per matmul of the CPU weight gradient: enough to be efficient, few enough to stay in cache.
_PIXELS_PER_MATMUL = 1024
# Below this, that gradient takes longer to compile than it saves.
_LEAST_MULTIPLICATIONS = 40_000_000


def convolve(
    x: Float[Array, "B H W C"], kernel: Float[Array, "h w C O"], stride: int, padding: Padding
) -> Float[Array, "B _ _ O"]:
    multiplications = math.prod(x.shape[:3]) // stride**2 * kernel.size
    sharded = jax.sharding.get_abstract_mesh().size > 1  # A loop over a sharded batch would gather it.
    if sharded or multiplications < _LEAST_MULTIPLICATIONS:
        return _convolve(x, kernel, stride, padding)
    return _convolve_with_own_gradient(x, kernel, stride, padding)


def upsample_and_convolve(x: Float[Array, "B H W C"], kernel: Float[Array, "3 3 C O"]) -> Float[Array, "B 2*H 2*W O"]:
    """Nearest-neighbour ×2 and a 3×3 convolution, as four 2×2 convolutions of the small image.

    Two of the three taps along each axis read the same small pixel, so their weights can be added first.
    That takes 2.25 times fewer operations.
    """

    def merge_taps(weights: Array, axis: int, odd: int) -> Array:
        first, middle, last = jnp.unstack(weights, axis=axis)
        return jnp.stack([first + middle, last] if odd else [first, middle + last], axis=axis)

    def phase(row: int, column: int) -> Array:
        merged = merge_taps(merge_taps(kernel, 0, row), 1, column).astype(x.dtype)
        return convolve(x, merged, 1, ((1 - row, row), (1 - column, column)))

    batch, height, width, _ = x.shape
    rows = [jnp.stack([phase(row, 0), phase(row, 1)], axis=3) for row in (0, 1)]
    return jnp.stack(rows, axis=2).reshape(batch, 2 * height, 2 * width, -1)


def _convolve(x: Array, kernel: Array, stride: int, padding: Padding) -> Array:
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _forward(x: Array, kernel: Array, stride: int, padding: Padding) -> tuple[Array, tuple[Array, Array]]:
    return _convolve(x, kernel, stride, padding), (x, kernel)


def _backward(stride: int, padding: Padding, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    x, kernel = saved
    _, pull_back = jax.vjp(functools.partial(_convolve, stride=stride, padding=padding), x, kernel)
    kernel_grad = jax.lax.platform_dependent(
        cpu=lambda: _kernel_gradient_by_matmuls(x, kernel, grad, stride, padding), default=lambda: pull_back(grad)[1]
    )
    return pull_back(grad)[0], kernel_grad


def _kernel_gradient_by_matmuls(x: Array, kernel: Array, grad: Array, stride: int, padding: Padding) -> Array:
    """Sums patchesᵀ · grad over a few images at a time. XLA's own CPU kernel for this is much slower."""
    batch, height, width, outputs = grad.shape
    chunk = max(n for n in range(1, max(_PIXELS_PER_MATMUL // (height * width), 1) + 1) if batch % n == 0)

    def add_chunk(index: Array, total: Array) -> Array:
        inputs, grads = (jax.lax.dynamic_slice_in_dim(a, index * chunk, chunk) for a in (x, grad))
        padded = jnp.pad(inputs, ((0, 0), *padding, (0, 0)))
        taps = [
            padded[:, row::stride, column::stride][:, :height, :width]
            for row in range(kernel.shape[0])
            for column in range(kernel.shape[1])
        ]
        patches = jnp.concatenate(taps, axis=-1).reshape(chunk * height * width, -1)
        return total + jnp.dot(patches.T, grads.reshape(-1, outputs), preferred_element_type=total.dtype)

    total = jax.lax.fori_loop(0, batch // chunk, add_chunk, jnp.zeros((kernel.size // outputs, outputs), jnp.float32))
    return total.reshape(kernel.shape).astype(kernel.dtype)


_convolve_with_own_gradient = jax.custom_vjp(_convolve, nondiff_argnums=(2, 3))
_convolve_with_own_gradient.defvjp(_forward, _backward)
