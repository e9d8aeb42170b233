"""Compares two sets of features, and the Inception Score of one. All are in float64."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import special

from ttig.metrics import estimates
from ttig.metrics.estimates import Estimate

Features = Float[np.ndarray, "N F"]

LEAST_SAMPLES = 4  # In each set. Precision needs a third-nearest neighbour.

_JACKKNIFE_GROUPS = 10
_KERNEL_BLOCK = 1_000  # As in the usual protocol of KID. The cost then grows with N and not with N².
_NEIGHBOUR = 3
_MOST_NEIGHBOURS = 5_000


class _Moments(NamedTuple):
    """Sums that add up over groups, and give the mean and the covariance."""

    samples: int
    first: Float[np.ndarray, " F"]
    second: Float[np.ndarray, "F F"]

    @classmethod
    def of(cls, features: Features) -> "_Moments":
        x = features.astype(np.float64)
        return cls(len(x), x.sum(axis=0), x.T @ x)

    def without(self, features: Features) -> "_Moments":
        part = _Moments.of(features)
        return _Moments(self.samples - part.samples, self.first - part.first, self.second - part.second)

    def gaussian(self) -> tuple[Float[np.ndarray, " F"], Float[np.ndarray, "F F"]]:
        mean = self.first / self.samples
        return mean, (self.second - np.outer(self.first, mean)) / (self.samples - 1)


def frechet_distance(a: Features, b: Features) -> Estimate:
    """FID, in any features. It is too high when samples are few, so it compares only at equal counts."""
    a, b = _within_their_span(a, b)
    all_of_a, all_of_b = _Moments.of(a), _Moments.of(b)
    groups = min(_JACKKNIFE_GROUPS, len(a), len(b))
    pairs = zip(np.array_split(a, groups), np.array_split(b, groups), strict=True)
    without_each = [
        _frechet(all_of_a.without(some_of_a), all_of_b.without(some_of_b)) for some_of_a, some_of_b in pairs
    ]
    return Estimate(_frechet(all_of_a, all_of_b), estimates.jackknife_error(without_each))


def kernel_distance(a: Features, b: Features) -> Estimate:
    """KID, in any features: a mean over blocks of `a`, each against one of `b`."""
    blocks, rivals = (np.array_split(x, math.ceil(len(x) / _KERNEL_BLOCK)) for x in (a, b))
    found = [_squared_mmd(block, rivals[number % len(rivals)]) for number, block in enumerate(blocks)]
    value, from_a, from_b = np.mean(found, axis=0)
    variance = from_a / len(blocks) + from_b / min(len(blocks), len(rivals))
    return Estimate(float(value), math.sqrt(variance))


def covered(points: Features, by: Features) -> Bool[np.ndarray, " N"]:
    """Whether each point is as near to one of the others as that is to its own third neighbour.

    The share of samples that photos cover is precision, and the reverse is recall (Kynkäänniemi et al., 2019).
    """
    points, by = points[:_MOST_NEIGHBOURS], by[:_MOST_NEIGHBOURS]
    radii = np.partition(_squared_distances(by, by), _NEIGHBOUR, axis=1)[:, _NEIGHBOUR]  # The nearest is itself.
    return (_squared_distances(points, by) <= radii).any(axis=1)


def _frechet(a: _Moments, b: _Moments) -> float:
    """‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2√(Σ₁Σ₂))."""
    (mean_a, covariance_a), (mean_b, covariance_b) = a.gaussian(), b.gaussian()
    values, vectors = np.linalg.eigh(covariance_a)
    root = vectors * np.sqrt(np.maximum(values, 0))  # Σ₁Σ₂ has the eigenvalues of the symmetric rootᵀ Σ₂ root.
    shared = np.sqrt(np.maximum(np.linalg.eigvalsh(root.T @ covariance_b @ root), 0)).sum()
    return float(np.sum(np.square(mean_a - mean_b)) + np.trace(covariance_a + covariance_b) - 2 * shared)


def _within_their_span(a: Features, b: Features) -> tuple[Features, Features]:
    """Few samples need few coordinates. That changes no distance, and makes the matrices small."""
    if len(a) + len(b) >= a.shape[1]:
        return a, b
    coordinates = np.linalg.qr(np.vstack([a, b], dtype=np.float64).T, mode="r").T
    return coordinates[: len(a)], coordinates[len(a) :]


def _squared_mmd(a: Features, b: Features) -> tuple[float, float, float]:
    """The unbiased estimate under the kernel (x·y / F + 1)³, and the variance that each set gives it."""

    def kernel(x: Features, y: Features) -> Float[np.ndarray, "_ _"]:
        return (x.astype(np.float64) @ y.T / x.shape[1] + 1) ** 3

    def to_its_own_set(x: Features) -> Float[np.ndarray, " _"]:
        return kernel(x, x).mean(axis=1, where=~np.eye(len(x), dtype=bool))

    across = kernel(a, b)
    of_a, of_b = to_its_own_set(a) - across.mean(axis=1), to_its_own_set(b) - across.mean(axis=0)
    # Each sample is in two of the pairs, so it moves the sum by twice its own term.
    return of_a.mean() + of_b.mean(), np.var(2 * of_a, ddof=1) / len(a), np.var(2 * of_b, ddof=1) / len(b)


def _squared_distances(a: Features, b: Features) -> Float[np.ndarray, "A B"]:
    a, b = a.astype(np.float64), b.astype(np.float64)
    return np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T


class InceptionScore:
    """exp(mean KL(p(y|x) ‖ p(y))) of each split, which is exp(H(p(y)) − mean H(p(y|x)))."""

    def __init__(self, splits: int, classes: int) -> None:
        self._probabilities, self._entropies = np.zeros((splits, classes)), np.zeros(splits)

    def add(self, logits: Float[np.ndarray, "N K"], split_of: np.ndarray) -> None:
        probabilities = special.softmax(logits.astype(np.float64), axis=1)
        np.add.at(self._probabilities, split_of, probabilities)
        np.add.at(self._entropies, split_of, special.entr(probabilities).sum(axis=1))

    def by_split(self) -> Float[np.ndarray, " splits"]:
        counts = self._probabilities.sum(axis=1)
        return np.exp(special.entr(self._probabilities / counts[:, None]).sum(axis=1) - self._entropies / counts)
