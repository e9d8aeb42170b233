import itertools

import numpy as np
import pytest
from scipy import linalg

from tests.support import softmax
from ttig.metrics import distributions, masked

rng = np.random.default_rng(0)
A, B = rng.normal(size=(40, 5)) @ rng.normal(size=(5, 5)), 0.5 + rng.normal(size=(31, 5))


def test_the_frechet_distance():
    a, b = np.cov(A.T), np.cov(B.T)
    expected = np.sum((A.mean(0) - B.mean(0)) ** 2) + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)
    assert distributions.frechet_distance(A, B).value == pytest.approx(expected)


def test_the_frechet_distance_of_fewer_samples_than_features():
    a, b = rng.normal(size=(7, 30)), 1 + rng.normal(size=(9, 30))
    shared = np.linalg.norm((a - a.mean(0)) @ (b - b.mean(0)).T, "nuc") / np.sqrt(6 * 8)
    expected = np.sum((a.mean(0) - b.mean(0)) ** 2) + np.trace(np.cov(a.T) + np.cov(b.T)) - 2 * shared
    assert distributions.frechet_distance(a, b).value == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("distance", [distributions.frechet_distance, distributions.kernel_distance])
@pytest.mark.parametrize("count", [20, 150])
def test_an_error_is_about_the_spread_over_fresh_samples(distance, count):
    found = np.array([distance(rng.normal(size=(count, 6)), 0.7 + rng.normal(size=(count, 6))) for _ in range(200)])
    assert np.sqrt(np.mean(found[:, 1] ** 2)) == pytest.approx(found[:, 0].std(), rel=0.25)


def test_the_kernel_distance_of_many_is_a_mean_over_blocks():
    a, b = rng.normal(size=(2400, 3)), 1 + rng.normal(size=(700, 3))
    blocks = [distributions.kernel_distance(block, b) for block in np.split(a, 3)]
    value, error = distributions.kernel_distance(a, b)
    assert value == pytest.approx(np.mean([block.value for block in blocks]))
    assert blocks[0].error / np.sqrt(3) < error < blocks[0].error  # The blocks share their photos.


def test_precision_and_recall():
    radii = [sorted(np.linalg.norm(other - x) for other in B)[3] for x in B]
    expected = [any(np.linalg.norm(point - x) <= radius for x, radius in zip(B, radii, strict=True)) for point in A]
    assert 0 < np.mean(expected) < 1
    assert distributions.covered(A, by=B).tolist() == expected


def test_kid():
    def mean(pairs):
        return np.mean([(x @ y / 5 + 1) ** 3 for x, y in pairs])

    expected = sum(mean(itertools.permutations(x, 2)) for x in (A, B)) - 2 * mean(itertools.product(A, B))
    assert distributions.kernel_distance(A, B).value == pytest.approx(expected)


def test_inception_score():
    score, split_of = distributions.InceptionScore(splits=2, classes=5), np.arange(40) // 25
    score.add(A[:7], split_of[:7])
    score.add(A[7:], split_of[7:])
    splits = np.split(np.array([softmax(logits) for logits in A]), [25])
    assert score.by_split() == pytest.approx([np.exp(np.sum(p * np.log(p / p.mean(0)), 1).mean()) for p in splits])


def test_iou_and_change():
    found, objects = np.array([[[1, 1, 0, 0]], [[1, 0, 0, 0]]], bool), np.array([[[0, 1, 1, 0]], [[0, 0, 0, 0]]], bool)
    assert masked.iou(found, objects) == pytest.approx([1 / 3])
    before, after = np.full((2, 1, 4, 3), 51, np.uint8), np.zeros((2, 1, 4, 3), np.uint8)
    after[:, :, 0] = 255
    assert masked.change(before, after, found) == pytest.approx([(0.8 + 0.2) / 2, 0.8])
