"""The one convolution that every network uses. On a CPU, it picks the fastest of several algorithms."""

import math

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec
from jaxtyping import Array, Float

from ttig.models.convolution import direct, winograd
from ttig.models.convolution.direct import Padding
from ttig.models.convolution.schemes import Form

_LEAST_MULTIPLICATIONS = 20_000_000  # Below this, our algorithms take longer to compile than they save.
_FEW_PIXELS = 64  # Upsampling fewer saves less than transforming the kernel costs.
_LARGEST_PATCHES = 2**25  # In elements. They are kept for the backward pass.
_FEW_CHANNELS = 16  # With fewer outputs, a matmul of patches spends its time on gathering them.
_MOST_TAPS = 5  # Along a side. Patches of a larger kernel also take too long to gather.
_MOST_CACHED_CHANNELS = 256  # A wider kernel, once transformed, no longer stays in the cache.
_WINOGRAD_FORMS = {(3, 1): Form.PLAIN, (5, 1): Form.PLAIN, (4, 2): Form.STRIDED}  # By taps and stride.
_WINOGRAD_CHANNELS = {Form.PLAIN: 24, Form.STRIDED: 48}  # The least that pay for the transforms.


def convolve(
    x: Float[Array, "B H W C"], kernel: Float[Array, "h w C O"], stride: int, padding: Padding
) -> Float[Array, "B _ _ O"]:
    if not _on_cpu():
        return direct.plain(x, kernel, stride, padding)
    (rows, columns, channels, outputs), pixels = kernel.shape, _pixels_per_device(x) // stride**2
    if (rows, columns) == (1, 1):
        return _multiply_patches(x, kernel, stride, padding)
    if x.dtype == jnp.bfloat16:  # It has too few digits for Winograd's transforms.
        return direct.convolve(x, kernel, stride, padding)
    if pixels * kernel.size < _LEAST_MULTIPLICATIONS:
        return direct.plain(x, kernel, stride, padding)
    if rows == columns:
        fits = pixels * rows * columns * channels <= _LARGEST_PATCHES
        form = _WINOGRAD_FORMS.get((rows, stride))
        if form and (_winograd_pays(kernel, pixels, form) or not fits):
            return _winograd(x, kernel, form, padding[0][0])
        if fits and outputs >= _FEW_CHANNELS and rows <= _MOST_TAPS:
            return _multiply_patches(x, kernel, stride, padding)
    return direct.convolve(x, kernel, stride, padding)


def upsample_and_convolve(x: Float[Array, "B H W C"], kernel: Float[Array, "3 3 C O"]) -> Float[Array, "B 2*H 2*W O"]:
    """Nearest-neighbour ×2 and a 3×3 convolution, as four 2×2 convolutions of the small image.

    Two of the three taps along each axis read the same small pixel, so their weights can be added first.
    That takes 2.25 times fewer operations. In float32, a CPU's Winograd algorithm takes 5.8 times fewer.
    """
    batch, height, width, _ = x.shape
    if _on_cpu() and x.dtype == jnp.float32:
        pixels = _pixels_per_device(x)
        if pixels >= _FEW_PIXELS and 4 * pixels * kernel.size >= _LEAST_MULTIPLICATIONS:
            return _winograd(x, kernel, Form.REPEATED, 1)
        return convolve(x.repeat(2, axis=1).repeat(2, axis=2), kernel, 1, ((1, 1), (1, 1)))
    merged = _merge_taps(_merge_taps(kernel, 0), 1).astype(x.dtype)
    if _on_cpu():
        halving = jnp.flip(merged, (0, 1)).swapaxes(2, 3)
        return direct.transposed(x, halving, 2, ((1, 1), (1, 1)), (2 * height, 2 * width))

    # The four phases are the channels of one convolution. Each of its outputs lies on a corner between small pixels.
    by_phase = jnp.concatenate([merged[row::2, column::2] for row in (1, 0) for column in (1, 0)], axis=-1)
    phases = convolve(x, by_phase, 1, ((1, 1), (1, 1))).reshape(batch, height + 1, width + 1, 2, -1)
    return phases.swapaxes(2, 3).reshape(batch, 2 * height + 2, 2 * width + 2, -1)[:, 1:-1, 1:-1]


def _merge_taps(kernel: Array, axis: int) -> Array:
    first, middle, last = jnp.unstack(kernel, axis=axis)
    return jnp.stack([first, first + middle, middle + last, last], axis=axis)


def _on_cpu() -> bool:
    """Accelerators choose their own algorithms."""
    mesh = jax.sharding.get_abstract_mesh()
    kind = jax.default_backend() if mesh.empty else getattr(mesh.abstract_device, "device_kind", None)
    return kind == "cpu"


def _pixels_per_device(x: Float[Array, "B H W C"]) -> int:
    return math.prod(x.shape[:3]) // max(jax.sharding.get_abstract_mesh().size, 1)


def _winograd(x: Array, kernel: Array, form: Form, padding: int) -> Array:
    """Each device loops over its own images. Left to choose, XLA would gather the batch for the loop."""

    def run(x: Array, kernel: Array) -> Array:
        return winograd.convolve(x, kernel, form, padding)

    mesh = jax.sharding.get_abstract_mesh()
    if mesh.size <= 1:
        return run(x, kernel)
    images = PartitionSpec(mesh.axis_names)
    return jax.shard_map(run, in_specs=(images, PartitionSpec()), out_specs=images, check_vma=False)(x, kernel)


def _winograd_pays(kernel: Array, pixels: int, form: Form) -> bool:
    """Transforming the tiles needs enough channels to pay, and transforming the kernel enough pixels."""
    channels, outputs = kernel.shape[2:]
    if max(channels, outputs) > _MOST_CACHED_CHANNELS:
        least_pixels = max(1024, 2 * outputs)
    else:
        least_pixels = 512 if form is Form.STRIDED else 256
    return min(channels, outputs) >= _WINOGRAD_CHANNELS[form] and pixels >= least_pixels


def _multiply_patches(x: Array, kernel: Array, stride: int, padding: Padding) -> Array:
    """One matmul, whose gradients are matmuls too. XLA's own are several times slower."""
    rows, columns = kernel.shape[:2]
    patches = direct.patches(jnp.pad(x, ((0, 0), *padding, (0, 0))), rows, columns, stride)
    y = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(-1, kernel.shape[-1])
    return y.reshape(*patches.shape[:3], -1)
