"""The one convolution that every network uses. On a single CPU, it picks the fastest of three algorithms."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ttig.models import winograd

Padding = tuple[tuple[int, int], tuple[int, int]]

_LEAST_MULTIPLICATIONS = 20_000_000  # Below this, our algorithms take longer to compile than they save.
_FEW_PIXELS = 64  # With so few, adding up a kernel's taps takes longer than it saves.
_LARGEST_PATCHES = 2**25  # In elements. They are kept for the backward pass.


def convolve(
    x: Float[Array, "B H W C"], kernel: Float[Array, "h w C O"], stride: int, padding: Padding
) -> Float[Array, "B _ _ O"]:
    (rows, columns, channels, outputs), pixels = kernel.shape, math.prod(x.shape[:3]) // stride**2
    if _on_one_cpu(x) and rows == columns and pixels * kernel.size >= _LEAST_MULTIPLICATIONS:
        fits = pixels * rows * columns * channels <= _LARGEST_PATCHES
        if (rows, stride) in ((3, 1), (5, 1), (4, 2)) and (_winograd_pays(kernel, pixels, stride) or not fits):
            return winograd.convolve(x, kernel, 1 / stride, padding[0][0])
        if fits and outputs >= 16:
            return _multiply_patches(x, kernel, stride, padding)
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def upsample_and_convolve(x: Float[Array, "B H W C"], kernel: Float[Array, "3 3 C O"]) -> Float[Array, "B 2*H 2*W O"]:
    """Nearest-neighbour ×2 and a 3×3 convolution, as four 2×2 convolutions of the small image.

    Two of the three taps along each axis read the same small pixel, so their weights can be added first.
    That takes 2.25 times fewer operations.
    """
    batch, height, width, _ = x.shape
    if _on_one_cpu(x) and batch * height * width <= _FEW_PIXELS:
        return convolve(x.repeat(2, axis=1).repeat(2, axis=2), kernel, 1, ((1, 1), (1, 1)))
    merged = _merge_taps(_merge_taps(kernel, 0), 1).astype(x.dtype)
    if _on_one_cpu(x) and _winograd_pays(kernel, batch * height * width, 2):
        return winograd.convolve(x, merged, 2, 1)

    def phase(row: int, column: int) -> Array:
        return convolve(x, merged[row::2, column::2], 1, ((1 - row, row), (1 - column, column)))

    rows = [jnp.stack([phase(row, 0), phase(row, 1)], axis=3) for row in (0, 1)]
    return jnp.stack(rows, axis=2).reshape(batch, 2 * height, 2 * width, -1)


def _merge_taps(kernel: Array, axis: int) -> Array:
    first, middle, last = jnp.unstack(kernel, axis=axis)
    return jnp.stack([first, first + middle, middle + last, last], axis=axis)


def _on_one_cpu(x: Array) -> bool:
    """In float32. Accelerators choose their own algorithms, and a loop over a sharded batch would gather it."""
    mesh = jax.sharding.get_abstract_mesh()
    kind = jax.default_backend() if mesh.empty else getattr(mesh.abstract_device, "device_kind", None)
    return kind == "cpu" and mesh.size <= 1 and x.dtype == jnp.float32


def _winograd_pays(kernel: Array, pixels: int, scale: int) -> bool:
    """Transforming the tiles needs enough channels to pay, and transforming the kernel enough pixels."""
    return min(kernel.shape[2:]) >= 24 * scale**2 and pixels >= max(1024, 2 * kernel.shape[-1])


def _multiply_patches(x: Array, kernel: Array, stride: int, padding: Padding) -> Array:
    """One matmul, whose gradients are matmuls too. XLA's own are several times slower."""
    padded = jnp.pad(x, ((0, 0), *padding, (0, 0)))
    rows, columns = kernel.shape[:2]
    height, width = padded.shape[1] - rows + 1, padded.shape[2] - columns + 1
    taps = [
        padded[:, row : row + height : stride, column : column + width : stride]
        for row in range(rows)
        for column in range(columns)
    ]
    patches = jnp.concatenate(taps, axis=-1)
    y = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(-1, kernel.shape[-1])
    return y.reshape(*patches.shape[:3], -1)
