"""Joins several versions of one picture inside the generator, so that each area follows its own caption.

The versions share their mask and noise, and form a batch. The first is the base, and each other one has an area.
"""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ttig import ops


class Areas(NamedTuple):
    """One for each version but the base."""

    own: Bool[Array, "K H H"]  # They must not overlap.
    spared: Bool[Array, "K H H"]  # What an area's edge must not spread over.


def blend(h: Float[Array, "1+K h h C"], areas: Areas) -> Float[Array, "_ h h C"]:
    """Gives each version the base's features outside its area. At full size, returns the one joined version.

    Later layers thus draw each area against its true surroundings, and the base never changes.
    """
    shares, base, changes = _shares(areas), h[:1], h[1:] - h[:1]
    if h.shape[1] == shares.shape[1]:
        return base + jnp.sum(shares * changes, axis=0).astype(h.dtype)
    touched = _grown(ops.shrink(shares, h.shape[1])) > 0
    return jnp.concatenate([base, base + touched * changes])


def _shares(areas: Areas) -> Float[Array, "K H H 1"]:
    """1 up to a pixel beyond an area, where its objects' edges lie, and ½ for one more."""
    own = areas.own[..., None].astype(jnp.float32)
    near = _grown(own)
    shares = (near + _grown(near)) / 2 * (1 - own.sum(axis=0) + own) * ~areas.spared[..., None]
    return shares / jnp.maximum(shares.sum(axis=0), 1)


def _grown(x: Float[Array, "K H H 1"]) -> Float[Array, "K H H 1"]:
    return nn.max_pool(x, (3, 3), padding="SAME")
