import numpy as np
import pytest

from ttig.metrics.retrieval import hit_chances

EYE = np.eye(300, dtype=bool)


def retrieval_rate(scores, related):
    return hit_chances(np.diagonal(scores), scores, related).mean()


def test_it_equals_drawing_99_distractors_many_times():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=EYE.shape) + 2 * EYE
    related = EYE | (rng.random(EYE.shape) < 0.2)
    hits = [
        scores[row, row] > rng.choice(scores[row, ~related[row]], 99, replace=False).max()
        for row in range(300)
        for _ in range(60)
    ]
    assert retrieval_rate(scores, related) == pytest.approx(np.mean(hits), abs=0.005)


def test_chance_is_one_in_a_hundred():
    every_rank_once = np.tile(np.arange(300.0), (300, 1))
    assert retrieval_rate(every_rank_once, EYE) == pytest.approx(0.01)


@pytest.mark.parametrize("count", [5, 300])
def test_a_perfect_judge_scores_one_and_a_constant_one_zero(count):
    eye = EYE[:count, :count]
    assert retrieval_rate(1.0 * eye, eye) == 1
    assert retrieval_rate(np.ones(eye.shape), eye) == 0
