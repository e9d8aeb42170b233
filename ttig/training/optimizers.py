"""Adam, and Muon for the GAN's wide convolutions."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from ttig.config import Config
from ttig.structs import Params

_MUON_MOMENTUM = 0.5  # Low, as each player's objective keeps moving.
_MUON_ITERATIONS = 4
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
    return optax.contrib.muon(
        learning_rate,
        ns_steps=_MUON_ITERATIONS,
        beta=_MUON_MOMENTUM,
        nesterov=False,
        adam_b1=config.adam.beta1,
        adam_b2=config.adam.beta2,
        muon_weight_dimension_numbers=_as_matrices,
        consistent_rms=_MUON_STEP,
    )


def _as_matrices(params: Params) -> Params:
    """How Muon is to flatten each kernel of a wide convolution. All other weights get None, and so Adam."""

    def axes(x: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        is_wide_kernel = x.ndim == 4 and x.shape[0] > 1 and min(x.shape[2:]) >= _MUON_LEAST_CHANNELS
        return optax.contrib.MuonDimensionNumbers((0, 1, 2), 3) if is_wide_kernel else None

    return jax.tree.map(axes, params)
