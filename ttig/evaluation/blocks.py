"""Regroups the devices' batches into the blocks that scores are shown."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from ttig.evaluation.scores.base import Block

_LARGEST_BLOCK = 1_000  # As in the usual protocol of KID.


def in_blocks(batches: Iterable[Mapping[str, Any]], count: int) -> Iterator[Block]:
    """The first `count` samples, in equal blocks whatever the batch size."""
    samples = (
        dict(zip(batch, row, strict=True)) for batch in _fetched(batches) for row in zip(*batch.values(), strict=True)
    )
    for numbers in np.array_split(np.arange(count), math.ceil(count / _LARGEST_BLOCK)):
        rows = list(itertools.islice(samples, len(numbers)))
        yield Block(numbers, {name: np.stack([row[name] for row in rows]) for name in rows[0]})


def _fetched(results: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, np.ndarray]]:
    """Reads each result only once the next is under way, so that the devices never wait."""
    for pending, _ in itertools.pairwise(itertools.chain(results, [None])):
        yield jax.device_get(pending)
