"""IS, FID and KID, in float64 and from a block of samples at a time."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import special

Features = Float[np.ndarray, "N F"]

_KEPT_BLOCKS = 5


class Moments(NamedTuple):
    """Sums that add up over blocks, and give the mean and the covariance."""

    samples: int
    first: Float[np.ndarray, " F"]
    second: Float[np.ndarray, "F F"]

    @classmethod
    def none(cls, width: int) -> "Moments":
        return cls(0, np.zeros(width), np.zeros((width, width)))

    def adding(self, features: Features) -> "Moments":
        x = features.astype(np.float64)
        return Moments(self.samples + len(x), self.first + x.sum(axis=0), self.second + x.T @ x)

    def gaussian(self) -> tuple[Float[np.ndarray, " F"], Float[np.ndarray, "F F"]]:
        mean = self.first / self.samples
        return mean, (self.second - np.outer(self.first, mean)) / (self.samples - 1)


class Reference(NamedTuple):
    """What the distances need of the real photos. It does not grow with their number."""

    moments: Moments
    blocks: list[Features]

    @classmethod
    def empty(cls, width: int) -> "Reference":
        return cls(Moments.none(width), [])

    def adding(self, features: Features) -> "Reference":
        if len(features) < 2:
            return self
        return Reference(self.moments.adding(features), [*self.blocks, features][:_KEPT_BLOCKS])


def fid(a: Moments, b: Moments) -> float:
    """‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2√(Σ₁Σ₂))."""
    (mean_a, covariance_a), (mean_b, covariance_b) = a.gaussian(), b.gaussian()
    values, vectors = np.linalg.eigh(covariance_a)
    root = vectors * np.sqrt(np.maximum(values, 0))  # Σ₁Σ₂ has the eigenvalues of the symmetric rootᵀ Σ₂ root.
    shared = np.sqrt(np.maximum(np.linalg.eigvalsh(root.T @ covariance_b @ root), 0)).sum()
    return float(np.sum(np.square(mean_a - mean_b)) + np.trace(covariance_a + covariance_b) - 2 * shared)


def kid(a: Features, b: Features) -> float:
    """The unbiased squared MMD under the kernel (x·y / F + 1)³."""

    def kernel(x: Features, y: Features) -> Float[np.ndarray, "_ _"]:
        return (x.astype(np.float64) @ y.T / x.shape[1] + 1) ** 3

    def within(x: Features) -> float:
        return kernel(x, x).mean(where=~np.eye(len(x), dtype=bool))

    return float(within(a) + within(b) - 2 * kernel(a, b).mean())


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
