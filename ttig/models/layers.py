"""Layers shared by the networks. Weights are float32, and each layer computes in its input's type."""

import flax.linen as nn
from jaxtyping import Array, Float

from ttig.models.convolution import convolve, upsample_and_convolve
from ttig.models.normalisation import NORMS

_orthogonal = nn.initializers.orthogonal()


def leaky_relu(x: Array) -> Array:
    return nn.leaky_relu(x, negative_slope=0.2)


def dense(x: Float[Array, "... C"], features: int, name: str, use_bias: bool = False) -> Float[Array, "... O"]:
    """Adds a dense layer to the calling module."""
    return nn.Dense(features, use_bias=use_bias, kernel_init=_orthogonal, dtype=x.dtype, name=name)(x)


def _kernel(module: nn.Module, shape: tuple[int, ...]) -> Array:
    """Flax traces the initialiser in every call to check the shape, and tracing a QR decomposition is slow."""
    return module.param("kernel", _orthogonal if module.is_initializing() else nn.initializers.zeros, shape)


class Conv(nn.Module):
    """A convolution over any number of leading batch axes."""

    features: int
    size: tuple[int, int] = (3, 3)
    stride: int = 1
    padded: bool = True  # If so, the output's side is the input's over the stride.
    use_bias: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W C"]) -> Float[Array, "*B _ _ O"]:
        kernel = _kernel(self, (*self.size, x.shape[-1], self.features))
        rows, columns = ((side - 1) // 2 if self.padded else 0 for side in self.size)
        flat = x.reshape(-1, *x.shape[-3:])
        y = convolve(flat, kernel.astype(x.dtype), self.stride, ((rows, rows), (columns, columns)))
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(x.dtype)
        return y.reshape(*x.shape[:-3], *y.shape[1:])


class UpConv(nn.Module):
    """Nearest ×2, then a 3×3 convolution. Unlike a transposed convolution, it leaves no checkerboard."""

    features: int

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B 2*H 2*W O"]:
        return upsample_and_convolve(x, _kernel(self, (3, 3, x.shape[-1], self.features)))


class UpBlock(nn.Module):
    """Nearest ×2, 3×3 convolution, BatchNorm, GLU."""

    features: int
    norm: str

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B 2*H 2*W O"]:
        kernel = _kernel(self, (3, 3, x.shape[-1], 2 * self.features))
        return NORMS[self.norm](nn.glu, name="norm")(upsample_and_convolve(x, kernel))


class ResidualBlock(nn.Module):
    norm: str

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B H W C"]:
        y = NORMS[self.norm](nn.glu, name="norm1")(Conv(2 * x.shape[-1], name="conv1")(x))
        return x + NORMS[self.norm](name="norm2")(Conv(x.shape[-1], name="conv2")(y))
