import numpy as np
import pytest

from ttig.metrics import estimates


def test_the_errors_are_the_spread_over_fresh_samples():
    below = np.random.default_rng(0).uniform(1, 3, (500, 40))
    above = below / 2 + np.random.default_rng(1).normal(0, 0.2, below.shape)
    for found in (map(estimates.mean, below), map(estimates.ratio, above, below), map(estimates.rate, below > 2)):
        values, errors = np.transpose(list(found))
        assert errors.mean() == pytest.approx(values.std(), rel=0.1)


def test_a_perfect_rate_still_has_an_error_and_nothing_has_no_value():
    assert estimates.rate([True] * 10) == pytest.approx((1, 1 / 12))
    assert estimates.rate([]) == estimates.mean([]) == estimates.ratio(np.ones(3), np.zeros(3)) == (None, None)
