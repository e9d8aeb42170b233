"""R-precision's default judge. It shares nothing with the run, and has seen only real photos and their captions.

Canonical correlation analysis finds the directions in which a frozen network's features and a caption's words agree.
"""

import dataclasses
from collections import Counter
from collections.abc import Sequence

import numpy as np
import scipy.linalg
import scipy.sparse
from jaxtyping import Array, Float, UInt8

from ttig import ops
from ttig.segmentation.features import Features
from ttig.structs import Params
from ttig.text.tagging import tokenize

_WORDS = 1_000  # The commonest ones.
_DIRECTIONS = 64
_RIDGE = 1.0  # As a share of the mean variance, on either side.


@dataclasses.dataclass(frozen=True)
class FittedJudge:
    words: Sequence[str]
    text_encoder: Params
    image_encoder: Params

    @classmethod
    def fit(cls, features: Float[np.ndarray, "N F"], captions: Sequence[Sequence[str]]) -> "FittedJudge":
        """`captions` has those of each photo."""
        texts = [set(tokenize(text)) for its_own in captions for text in its_own]
        counts = Counter(word for text in texts for word in sorted(text) if any(map(str.isalnum, word)))
        words = [word for word, _ in counts.most_common(_WORDS)]
        bags, photo = _bags(texts, words), np.repeat(np.arange(len(captions)), list(map(len, captions)))

        mean, deviation = features.mean(axis=0, dtype=np.float64), features.std(axis=0, dtype=np.float64) + 1e-6
        standard, mean_bag = (features - mean) / deviation, bags.mean(axis=0)
        across = (bags.T @ standard[photo]).T / len(photo) - np.outer(standard[photo].mean(axis=0), mean_bag)
        for_images = _whitening(standard.T @ standard / len(standard))
        for_texts = _whitening((bags.T @ bags).toarray() / len(photo) - np.outer(mean_bag, mean_bag))
        left, correlations, right = np.linalg.svd(for_images.T @ across @ for_texts, full_matrices=False)
        # Directions count by how well the two sides agree in them.
        image_kernel = (for_images @ left * correlations)[:, :_DIRECTIONS] / deviation[:, None]
        text_kernel = (for_texts @ right.T * correlations)[:, :_DIRECTIONS]
        return cls(words, _centring(text_kernel, mean_bag), _centring(image_kernel, mean))

    @classmethod
    def from_arrays(cls, stored: Params) -> "FittedJudge":
        return cls(stored["words"].tobytes().decode().split(" "), stored["text_encoder"], stored["image_encoder"])

    def as_arrays(self) -> Params:
        words = np.frombuffer(" ".join(self.words).encode(), np.uint8)
        return {"words": words, "text_encoder": self.text_encoder, "image_encoder": self.image_encoder}

    def read(self, texts: Sequence[str]) -> tuple[Float[np.ndarray, "N D"], np.ndarray]:
        """A unit vector for each caption, and a number that is equal for those that it reads alike."""
        known = set(self.words)
        kept = [known.intersection(tokenize(text)) for text in texts]
        vectors = _bags(kept, self.words) @ self.text_encoder["kernel"] + self.text_encoder["bias"]
        _, wording = np.unique([" ".join(sorted(words)) for words in kept], return_inverse=True)
        return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12), wording

    def look(
        self, params: Params, pixels: UInt8[Array, "B H W 3"], masks: UInt8[Array, "B H W"], seen: Features | None
    ) -> Float[Array, "B D"]:
        """Unit vectors. `params` is `image_encoder`, on the devices."""
        assert seen
        return ops.unit(seen.overall @ params["kernel"] + params["bias"])


def _bags(texts: Sequence[set[str]], words: Sequence[str]) -> scipy.sparse.csr_array:
    """A row of length 1 for each text, with equal entries for the words that it has."""
    columns = {word: column for column, word in enumerate(words)}
    places = [(row, columns[word]) for row, text in enumerate(texts) for word in text if word in columns]
    rows, found = np.array(places, int).reshape(-1, 2).T
    return scipy.sparse.csr_array((np.bincount(rows)[rows] ** -0.5, (rows, found)), (len(texts), len(words)))


def _whitening(covariance: Float[np.ndarray, "F F"]) -> Float[np.ndarray, "F F"]:
    """W, for which Wᵀ(covariance + ridge)W is the identity."""
    identity = np.eye(len(covariance))
    ridge = _RIDGE * np.diag(covariance).mean() + 1e-9
    return scipy.linalg.solve_triangular(scipy.linalg.cholesky(covariance + ridge * identity), identity)


def _centring(kernel: np.ndarray, mean: np.ndarray) -> Params:
    return {"kernel": kernel.astype(np.float32), "bias": (-mean @ kernel).astype(np.float32)}
