"""Numbers with their standard errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """Either is None if there is too little to go by."""

    value: float | None = None
    error: float | None = None


def mean(values: Sequence[float] | np.ndarray) -> Estimate:
    count = len(values)
    if count < 2:
        return Estimate(float(values[0]) if count else None)
    return Estimate(float(np.mean(values)), float(np.std(values, ddof=1) / np.sqrt(count)))


def rate(hits: Sequence[float] | np.ndarray) -> Estimate:
    """The mean of chances from 0 to 1. Its error counts one more hit and one more miss, so that it is never 0."""
    return Estimate(mean(hits).value, mean([*hits, 0, 1]).error) if len(hits) else Estimate()


def ratio(above: np.ndarray, below: np.ndarray) -> Estimate:
    """Of two means over the same samples."""
    if not below.sum():
        return Estimate()
    value = float(above.sum() / below.sum())
    return Estimate(value, mean((above - value * below) / below.mean()).error)


def jackknife_error(without_each_group: Sequence[float]) -> float:
    """From the values that an estimate takes when each of several equal groups of samples is left out."""
    return float(np.std(without_each_group) * np.sqrt(len(without_each_group) - 1))
