"""Batch normalisation, joined with its activation so that the backward pass keeps only their input."""

import functools
import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

Activation = Callable[[Array], Array]

_EPSILON = 1e-5
_GROUPS = 8


def _near_one(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    return 1 + 0.02 * jax.random.normal(key, shape)


class BatchNorm(nn.Module):
    """Batch normalisation without running averages.

    It normalises with the `batch_stats` collection when given one. Otherwise it uses the statistics of the
    batch, and records them if that collection is mutable. Images of shape [B, N, H, W, C] are N separate
    batches.
    """

    activation: Activation = jax.nn.identity

    @nn.compact
    def __call__(self, x: Float[Array, "B ... C"]) -> Float[Array, "B ... _"]:
        scale = self.param("scale", _near_one, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        if self.has_variable("batch_stats", "mean"):
            return _apply(self.activation, x, scale, bias, **self.variables["batch_stats"])
        if self.is_mutable_collection("batch_stats"):
            for name, moment in zip(("mean", "variance"), _moments(x), strict=True):
                self.put_variable("batch_stats", name, moment.ravel())
        return _normalise(self.activation, x, scale, bias)


def _apply(activation: Activation, x: Array, scale: Array, bias: Array, mean: Array, variance: Array) -> Array:
    return activation((x - mean) * (scale * jax.lax.rsqrt(variance + _EPSILON)) + bias).astype(x.dtype)


def _average(x: Array) -> Array:
    """Over the batch and the pixels. Summing adjacent axes first is quicker."""
    if x.ndim > 2:
        x = x.reshape(*x.shape[:-3], -1, x.shape[-1]).mean(-2)[..., None, None, :]
    return x.mean(0)


def _moments(x: Array) -> tuple[Array, Array]:
    exact = x.astype(jnp.float32)
    mean = _average(exact)
    return mean, jnp.maximum(_average(jnp.square(exact)) - jnp.square(mean), 0)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _normalise(activation: Activation, x: Array, scale: Array, bias: Array) -> Array:
    return _forward(activation, x, scale, bias)[0]


def _forward(activation: Activation, x: Array, scale: Array, bias: Array) -> tuple[Array, tuple[Array, ...]]:
    saved = x, scale, bias, *_moments(x)
    return _apply(activation, *saved), saved


def _backward(activation: Activation, saved: tuple[Array, ...], grad: Array) -> tuple[Array, Array, Array]:
    """With y = γx̂ + β and g = ∂/∂y: ∂/∂x = (γ/σ)(g − mean g − x̂ mean gx̂)."""
    x, scale, bias, mean, variance = saved
    inverse = jax.lax.rsqrt(variance + _EPSILON)
    standard = (x - mean) * inverse
    (g,) = jax.vjp(activation, standard * scale + bias)[1](grad.astype(jnp.float32))
    along_bias = _average(g)
    along_scale = (_average(g * x) - mean * along_bias) * inverse
    x_grad = scale * inverse * (g - along_bias - standard * along_scale)
    count = x.size // math.prod(mean.shape)
    scale_grad, bias_grad = (count * part.reshape(-1, len(scale)).sum(0) for part in (along_scale, along_bias))
    return x_grad.astype(x.dtype), scale_grad, bias_grad


_normalise.defvjp(_forward, _backward)


class PixelNorm(nn.Module):
    """Scales each pixel's channels to a mean square of 1, so that training and sampling compute the same."""

    activation: Activation = jax.nn.identity

    @nn.compact
    def __call__(self, x: Float[Array, "B ... C"]) -> Float[Array, "B ... _"]:
        scale = self.param("scale", _near_one, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        mean_square = jnp.square(x.astype(jnp.float32)).mean(-1, keepdims=True)
        return _apply(self.activation, x, scale, bias, jnp.zeros(()), mean_square)


class GroupNorm(nn.Module):
    """Standardises each group of channels over one image (Wu and He, 2018)."""

    activation: Activation = jax.nn.identity

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W C"]) -> Float[Array, "*B H W C"]:
        scale = self.param("scale", _near_one, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        group_size = x.shape[-1] // math.gcd(x.shape[-1], _GROUPS)

        def average(values: Array) -> Array:
            by_channel = values.reshape(*x.shape[:-3], -1, x.shape[-1]).mean(-2)
            by_group = by_channel.reshape(*x.shape[:-3], -1, group_size).mean(-1)
            return by_group.repeat(group_size, axis=-1)[..., None, None, :]

        exact = x.astype(jnp.float32)
        mean = average(exact)
        return _apply(self.activation, x, scale, bias, mean, jnp.maximum(average(exact * exact) - mean * mean, 0))


NORMS = {"batch": BatchNorm, "pixel": PixelNorm}
