"""Adam, and Muon for the GAN's wide convolutions."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from ttig.config import Config
from ttig.structs import Params

_MUON_MOMENTUM = 0.5  # Low, as each player's objective keeps moving.
_MUON_ITERATIONS = 4
_MUON_COEFFICIENTS = 3.4445, -4.775, 2.0315
_MUON_STEP = 0.4  # The root mean square of an update, over the learning rate. Adam's is about 1 without momentum.
_MUON_LEAST_CHANNELS = 16


def adam(config: Config, learning_rate: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    def update(*args: Any) -> Any:
        # If XLA sees that β₁ = 1 − β₁, it factors the first moment, and then holds it and the gradients twice.
        beta1 = jax.lax.optimization_barrier(jnp.float32(config.adam.beta1))
        return optax.adam(learning_rate, beta1, config.adam.beta2).update(*args)

    return optax.GradientTransformation(optax.adam(learning_rate).init, update)


def for_gan(config: Config, learning_rate: float) -> optax.GradientTransformation:
    """Muon (Jordan et al., 2024) makes each kernel's update orthogonal, so that no few directions dominate it."""
    if config.optimizer == "adam":
        return adam(config, learning_rate)
    momentum = optax.contrib.muon(
        learning_rate,
        ns_steps=0,  # `_orthogonal` does them with fewer multiplications.
        beta=_MUON_MOMENTUM,
        nesterov=False,
        adam_b1=config.adam.beta1,
        adam_b2=config.adam.beta2,
        muon_weight_dimension_numbers=_as_matrices,
        consistent_rms=_MUON_STEP,
    )

    def update(*args: Any) -> Any:
        updates, state = momentum.update(*args)
        return jax.tree.map(lambda x: _orthogonal(x) if _is_wide_kernel(x) else x, updates), state

    return optax.GradientTransformation(momentum.init, update)


def _is_wide_kernel(x: Array) -> bool:
    return x.ndim == 4 and x.shape[0] > 1 and min(x.shape[2:]) >= _MUON_LEAST_CHANNELS


def _as_matrices(params: Params) -> Params:
    """How Muon is to flatten each kernel of a wide convolution. All other weights get None, and so Adam."""
    axes = optax.contrib.MuonDimensionNumbers((0, 1, 2), 3)
    return jax.tree.map(lambda x: axes if _is_wide_kernel(x) else None, params)


def _orthogonal(update: Float[Array, "h w C O"]) -> Float[Array, "h w C O"]:
    """Moves each singular value towards the update's norm, by the iteration X ← X(a + bS + cS²) with S = XᵀX.

    X is tall, so the iteration follows the small S, and multiplies X only once, by the product of all its factors.
    """
    a, b, c = _MUON_COEFFICIENTS
    x, identity = update.reshape(-1, update.shape[-1]), jnp.eye(update.shape[-1])
    with jax.default_matmul_precision("highest"):  # Each iteration multiplies the errors in S by a².
        square = x.T @ x
        square /= jnp.maximum(jnp.trace(square), jnp.finfo(square.dtype).tiny)
        factors = []
        for _ in range(_MUON_ITERATIONS):
            factor = a * identity + b * square + c * square @ square
            factors.append(factor)
            square = factor @ square @ factor
        return (x @ functools.reduce(jnp.matmul, factors)).reshape(update.shape)
