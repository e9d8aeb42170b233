import numpy as np
import pytest

from ttig.models import variation
from ttig.structs import Noise

N, CHANNELS, D = 4_000, 4, 5


@pytest.fixture
def pairs():
    """The sentence explains much of each feature, and the features are correlated."""
    rng = np.random.default_rng(0)
    sentences = rng.normal(size=(N, D))
    width = 2 * (CHANNELS + 3)
    pooled = 3 + sentences @ rng.normal(size=(D, width)) + rng.normal(size=(N, width)) @ rng.normal(size=(width, width))
    return pooled.reshape(N, 2, -1), sentences


def measured(pooled, sentences, width):
    params = variation.fit(pooled, sentences, np.arange(1.0, CHANNELS + 1), width)
    return np.asarray(variation.Variation(width).apply({"params": params}, pooled, sentences))


def test_it_looks_like_noise_and_says_nothing_of_the_sentence_or_the_objects_colour(pairs):
    pooled, sentences = pairs
    found = measured(pooled, sentences, width=6)
    np.testing.assert_allclose(found.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(np.cov(found.T), np.eye(6), atol=1e-2)
    correlations = np.corrcoef(found.T, np.hstack([sentences, pooled[:, 0, -3:]]).T)[:6, 6:]
    assert np.abs(correlations).max() < 0.06


def test_with_fewer_photos_than_components_it_stays_finite(pairs):
    assert np.abs(measured(*(x[:3] for x in pairs), width=20)).max() < 2


def test_it_takes_the_place_of_noise_at_the_same_variance():
    z, own = np.random.default_rng(0).normal(size=(2, N, 5))
    mixed = np.asarray(variation.put_into(Noise(z), own[:, :2]).z)
    np.testing.assert_allclose(mixed[:, 2:], z[:, 2:], rtol=1e-6)
    np.testing.assert_allclose(mixed.std(axis=0), 1, atol=0.05)
    assert np.corrcoef(mixed[:, 0], own[:, 0])[0, 1] > 0.9
