"""The cache must hold what the encoder computes during training, and the pairs that the pipeline makes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from etils import epath

from tests.support import TINY_PHOTOS, flags, random_params
from ttig import build, config, ops
from ttig.data.pipeline import Pipeline
from ttig.data.schema import Prepared
from ttig.runtime import sharding
from ttig.training.feature_cache import FeatureCache, Split


def test_cached_pairs_equal_the_pipelines_through_the_encoder(trained):
    settings, data = config.load("photos64", flags(TINY_PHOTOS)), Prepared.open(epath.Path(trained / "data"))
    encoder = build.networks(settings, data.vocabulary.size).image_encoder
    pipeline = Pipeline(data, data.vocabulary, settings, batch_size=data.count("val"), max_words=5)
    (batch,) = pipeline.batches("val", stop=1)
    params = random_params(encoder, *ops.images_and_objects(batch))

    split = FeatureCache(encoder, {"backbone": params["backbone"]}, sharding.make_mesh(), pipeline).compute("val")
    (cached,) = split.in_turn(pipeline, stop=1)
    np.testing.assert_array_equal(cached.word_ids, batch.word_ids)
    variables = {"params": params | split.statistics}
    direct = jax.jit(encoder.apply)(variables, *ops.images_and_objects(batch))
    np.testing.assert_allclose(
        encoder.apply(variables, jnp.asarray(cached.image), method="head"), direct.overall, atol=1e-2
    )
    for x in direct.pyramid:
        assert np.abs(np.mean(x, axis=(0, 1, 2))).max() < 0.2
        assert 0.5 < np.std(x) < 1


def test_a_word_counts_once_for_each_photo():
    statistics = {"pooled_statistics": {"mean": 1.0, "deviation": 2.0}}
    word_ids = np.array([[1, 1], [1, 2], [1, 0], [3, 0]])
    split = Split(np.array([[[3.0], [0]], [[9.0], [0]]]), word_ids, np.array([0, 0, 1, 1]), statistics)
    photos, features = split.by_word(vocabulary_size=5)
    assert photos.tolist() == [0, 2, 1, 1, 0]
    assert features.ravel() == pytest.approx([0, 2.5, 1, 4, 0])
