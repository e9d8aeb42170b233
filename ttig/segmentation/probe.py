"""Finds a picture's objects: a linear map from each cell of a frozen network's grid to the mask's pixels in it.

It is fitted to real training photos by ridge regression, in one pass.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from ttig import ops
from ttig.structs import Params

LARGEST_SIDE = 64  # Of the masks that it finds.

_LEAST_RIDGE = 0.01  # As a share of each feature's variance. It grows as photos get fewer.
_RIDGE_PHOTOS = 10  # With so few, it is as large as the variance.


class Sums(NamedTuple):
    """Over cells. The last feature is a constant 1."""

    features: Float[Array, "C+1 C+1"]
    with_targets: Float[Array, "C+1 P"]


def true_objects(segmentation: UInt8[Array, "B H H"]) -> Bool[Array, "B S S"]:
    side = min(LARGEST_SIDE, segmentation.shape[1])
    return ops.shrink(ops.objects_of(segmentation), side)[..., 0] > 0.5


def sums(cells: Float[Array, "B G G C"], segmentation: UInt8[Array, "B H H"], counts: Bool[Array, " B"]) -> Sums:
    """`counts` is false for a batch's padding."""
    objects, grid = true_objects(segmentation), cells.shape[1]
    within = objects.shape[1] // grid
    targets = objects.reshape(-1, grid, within, grid, within).swapaxes(2, 3).reshape(-1, within**2)
    with_constant = jnp.pad(cells, ((0, 0), (0, 0), (0, 0), (0, 1)), constant_values=1)
    rows = (with_constant * counts[:, None, None, None]).reshape(len(targets), -1)
    return Sums(rows.T @ rows, rows.T @ jnp.where(targets, 1.0, -1.0))


def fit(total: Sums, photos: int) -> Params:
    features, with_targets = (np.asarray(x, np.float64) / total.features[-1, -1] for x in total)
    mean, target_mean = features[-1, :-1], with_targets[-1]
    covariance = features[:-1, :-1] - np.outer(mean, mean)
    variances = np.maximum(np.diag(covariance), 1e-6)
    ridge = max(_LEAST_RIDGE, _RIDGE_PHOTOS / photos) * np.diag(variances)
    kernel = np.linalg.solve(covariance + ridge, with_targets[:-1] - np.outer(mean, target_mean))
    return {"kernel": kernel.astype(np.float32), "bias": (target_mean - mean @ kernel).astype(np.float32)}


def evidence(params: Params, cells: Float[Array, "B G G C"]) -> Float[Array, "B S S"]:
    """About 1 on objects, and −1 on the background."""
    values = cells @ params["kernel"] + params["bias"]
    grid, within = cells.shape[1], round(values.shape[-1] ** 0.5)
    return values.reshape(-1, grid, grid, within, within).swapaxes(2, 3).reshape(-1, grid * within, grid * within)


def found_objects(params: Params, cells: Float[Array, "B G G C"]) -> Bool[Array, "B S S"]:
    return evidence(params, cells) > 0
