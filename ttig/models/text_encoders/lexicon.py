"""Gives any word a vector, from what MiniLM takes it to mean and from what the photos that it describes look like.

MiniLM alone puts "lemon" nearer to "orange" than to "yellow". The photos know better, but only of the words in their
captions. So a word's look is the mean of its photos' features, drawn towards the looks of the common words that mean
something like it: wholly if no caption has it, and hardly if many do.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

_ANCHORS = 1_000  # The commonest words, from which the others borrow a look.
_SHARPNESS = 14  # An anchor's weight is its number of photos, times exp(this × the cosine of the meanings).
_PRIOR_PHOTOS = 10  # With this many photos of its own, a word's look is half borrowed.
_TRUSTED_PHOTOS = 30  # Words with fewer have little say in the directions along which looks are measured.
_MEANING_SHARE = 0.1  # Of a vector's squared length. The rest is its look.

type Meanings = Float[np.ndarray, "N M"]


class Lexicon(NamedTuple):
    centre: Float[np.ndarray, " M"]  # The mean meaning.
    directions: Float[np.ndarray, "M E/2"]  # Those in which meanings differ most.
    anchors: Float[np.ndarray, "A M"]
    anchor_looks: Float[np.ndarray, "A E/2"]
    anchor_photos: Float[np.ndarray, " A"]

    def guess(self, meanings: Meanings) -> Float[np.ndarray, "N E"]:
        """The vectors of words that no training caption has."""
        centred = _unit(meanings - self.centre)
        return _vectors(self, centred, _borrowed_looks(self, centred))


def fit(
    meanings: Meanings, photos: Int[np.ndarray, " N"], features: Float[np.ndarray, "N F"], width: int
) -> tuple[Lexicon, Float[np.ndarray, "N E"]]:
    """Returns a lexicon, and the vectors of the training words.

    Args:
        meanings: MiniLM's vector for each word.
        photos: How many photos have the word in a caption.
        features: The mean of those photos' standardised features.
        width: Of the vectors.
    """
    centre = meanings.mean(axis=0)
    centred = _unit(meanings - centre)
    trust = np.sqrt(photos) * (photos / (photos + _TRUSTED_PHOTOS)) ** 2
    looks = features @ _principal_directions(features, trust, width // 2)
    common = np.argsort(-photos, stable=True)[:_ANCHORS]
    parts = centre, _principal_directions(centred, np.ones(len(centred)), width - width // 2)
    lexicon = Lexicon._make(x.astype(np.float32) for x in (*parts, centred[common], looks[common], photos[common]))
    own_share = (photos / (photos + _PRIOR_PHOTOS))[:, None]
    return lexicon, _vectors(lexicon, centred, own_share * looks + (1 - own_share) * _borrowed_looks(lexicon, centred))


def _borrowed_looks(lexicon: Lexicon, centred: Meanings) -> Float[np.ndarray, "N E/2"]:
    cosines = centred @ lexicon.anchors.T
    is_other_word = cosines < 0.999
    weights = lexicon.anchor_photos * np.exp(_SHARPNESS * cosines) * is_other_word
    return weights @ lexicon.anchor_looks / (weights.sum(axis=1, keepdims=True) + 1e-12)


def _vectors(lexicon: Lexicon, centred: Meanings, looks: Float[np.ndarray, "N E/2"]) -> Float[np.ndarray, "N E"]:
    """With a mean square of 1. A rare word thus speaks as loudly as a common one."""
    halves = (1 - _MEANING_SHARE) ** 0.5 * _unit(looks), _MEANING_SHARE**0.5 * _unit(centred @ lexicon.directions)
    vectors = np.hstack(halves)
    return (vectors * vectors.shape[1] ** 0.5).astype(np.float32)


def _principal_directions(rows: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Zeros make up for any that the rows have too few columns for."""
    _, directions = np.linalg.eigh((rows.T * weights) @ rows.astype(np.float64))
    largest = directions[:, ::-1][:, :count]
    largest = largest * np.where(largest.sum(axis=0) < 0, -1, 1)  # The solver may return either sign.
    return np.pad(largest, ((0, 0), (0, count - largest.shape[1])))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
