"""A convolution whose gradients are ordinary convolutions or matmuls.

XLA's own gradients flip the kernel and dilate the image within one operation. A CPU's fast kernels take neither.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

type Padding = tuple[tuple[int, int], tuple[int, int]]

_MANY_CHANNELS = 96  # With fewer outputs, the kernel's gradient would spend its time on gathering patches.
_CACHED_PATCHES = 2**22  # In elements.


def plain(x: Float[Array, "B H W C"], kernel: Float[Array, "h w C O"], stride: int, padding: Padding) -> Array:
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


convolve = jax.custom_vjp(plain, nondiff_argnums=(2, 3))


def patches(padded: Float[Array, "B H W C"], rows: int, columns: int, stride: int) -> Float[Array, "B _ _ P"]:
    """What each output of a convolution reads, in the order of its flattened kernel."""
    height, width = padded.shape[1] - rows + 1, padded.shape[2] - columns + 1
    taps = [
        padded[:, row : row + height : stride, column : column + width : stride]
        for row in range(rows)
        for column in range(columns)
    ]
    return jnp.concatenate(taps, axis=-1)


def transposed(
    y: Float[Array, "B _ _ O"], kernel: Float[Array, "h w C O"], stride: int, padding: Padding, size: tuple[int, ...]
) -> Float[Array, "B H W C"]:
    """The transpose of convolving an image of this size.

    Its padded pixel s·q + r is Σₜ y[q − t]·kernel[s·t + r], for the stride s. So each phase r is a convolution of y
    with every s-th tap, and one convolution can make all phases as its channels.
    """
    rows, columns = (math.ceil(taps / stride) for taps in kernel.shape[:2])
    missing = [(0, -taps % stride) for taps in kernel.shape[:2]]
    by_phase = jnp.pad(kernel, [*missing, (0, 0), (0, 0)]).reshape(rows, stride, columns, stride, *kernel.shape[2:])
    flipped = jnp.flip(by_phase, (0, 2)).transpose(0, 2, 5, 1, 3, 4).reshape(rows, columns, y.shape[-1], -1)

    def border(axis: int) -> tuple[int, int]:
        before = padding[axis][0]
        first, last = before // stride, (before + size[axis] - 1) // stride
        return flipped.shape[axis] - 1 - first, last + 1 - y.shape[1 + axis]

    # Without the barrier, XLA would fold the flip back into the convolution.
    phases = convolve(y, jax.lax.optimization_barrier(flipped), 1, (border(0), border(1)))
    batch, height, width, _ = phases.shape
    woven = phases.reshape(batch, height, width, stride, -1).swapaxes(2, 3)
    image = woven.reshape(batch, height * stride, width * stride, -1)
    top, left = (before % stride for before, _ in padding)
    return image[:, top : top + size[0], left : left + size[1]]


def _forward(x: Array, kernel: Array, stride: int, padding: Padding) -> tuple[Array, tuple[Array, Array]]:
    return plain(x, kernel, stride, padding), (x, kernel)


def _backward(stride: int, padding: Padding, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    x, kernel = saved
    kernel_grad = _kernel_gradient(jnp.pad(x, ((0, 0), *padding, (0, 0))), grad, kernel.shape, stride)
    return transposed(grad, kernel, stride, padding, x.shape[1:3]), kernel_grad


def _kernel_gradient(padded: Array, grad: Array, shape: tuple[int, ...], stride: int) -> Array:
    rows, columns, channels, outputs = shape
    if outputs >= _MANY_CHANNELS and math.prod(grad.shape[:3]) * rows * columns * channels <= _CACHED_PATCHES:
        return jnp.einsum("bhwp,bhwo->po", patches(padded, rows, columns, stride), grad).reshape(shape)
    # A convolution that sums over the batch. If XLA saw the padding, it would swap the operands, at 100 times the cost.
    sums = jax.lax.conv_general_dilated(
        jax.lax.optimization_barrier(padded),
        grad,
        window_strides=(1, 1),
        padding="VALID",
        rhs_dilation=(stride, stride),
        dimension_numbers=("CHWN", "IHWO", "HWNC"),
    )
    return sums[:rows, :columns]


convolve.defvjp(_forward, _backward)
