import numpy as np
import pytest

from ttig.models.text_encoders import lexicon

# Three common words, and two rare ones that both mean nearly the same as the first.
MEANINGS = np.vstack([np.eye(3, 7), [[0.9, 0, 0, 0.4, 0, 0, 0], [0.9, 0, 0, 0, 0.4, 0, 0]]])
PHOTOS = np.array([500, 500, 500, 1, 60])
FEATURES = np.vstack([np.eye(3, 5), np.eye(3, 5)[[1, 1]]])  # The photos of both look like the second word's.


def nearest_common_word(vectors, vector):
    return np.argmax(vectors[:3] @ vector)


def test_a_word_looks_like_its_synonym_until_its_own_photos_say_otherwise():
    found, vectors = lexicon.fit(MEANINGS, PHOTOS, FEATURES, width=8)
    assert [nearest_common_word(vectors, vector) for vector in vectors[3:]] == [0, 1]
    (unseen,) = found.guess(np.array([[0, 0, 0.9, 0, 0, 0.4, 0]]))
    assert nearest_common_word(vectors, unseen) == 2


@pytest.mark.parametrize("words", [1, 5])
@pytest.mark.parametrize("width", [5, 64])
def test_any_width_and_number_of_words_gives_finite_vectors(words, width):
    found, vectors = lexicon.fit(MEANINGS[:words], PHOTOS[:words], FEATURES[:words], width)
    assert vectors.shape == (words, width)
    assert np.isfinite(vectors).all()
    assert np.mean(found.guess(MEANINGS[-1:]) ** 2) <= 1.001
