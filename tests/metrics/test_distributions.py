import itertools

import numpy as np
import pytest
from scipy import linalg

from tests.support import softmax
from ttig.metrics import distributions, masked

rng = np.random.default_rng(0)
A, B = rng.normal(size=(40, 5)) @ rng.normal(size=(5, 5)), 0.5 + rng.normal(size=(31, 5))


def moments(x):
    return distributions.Moments.none(x.shape[1]).adding(x[:3]).adding(x[3:])


def test_fid():
    a, b = np.cov(A.T), np.cov(B.T)
    expected = np.sum((A.mean(0) - B.mean(0)) ** 2) + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)
    assert distributions.fid(moments(A), moments(B)) == pytest.approx(expected)


def test_kid():
    def mean(pairs):
        return np.mean([(x @ y / 5 + 1) ** 3 for x, y in pairs])

    expected = sum(mean(itertools.permutations(x, 2)) for x in (A, B)) - 2 * mean(itertools.product(A, B))
    assert distributions.kid(A, B) == pytest.approx(expected)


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
