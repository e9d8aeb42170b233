"""The photos, masks and captions of an evaluation, in numbered batches."""

import dataclasses
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Int

from ttig.runtime import hosts, sharding
from ttig.structs import Batch

if TYPE_CHECKING:
    from ttig.data.pipeline import Pipeline


class Numbered(NamedTuple):
    """This host's rows of a batch."""

    batch: Batch
    numbers: Int[Array, " rows"]  # Each example's place among all that are asked for.
    span: range  # The numbers on all hosts.


def numbered(pipeline: "Pipeline", mesh: Mesh, split: str, count: int, label: str) -> Iterator[Numbered]:
    """Centre crops. The last batch runs on past `count`, and its surplus is to be dropped."""
    batch_size = pipeline.batch_size
    rows, steps = sharding.local_rows(mesh, batch_size), math.ceil(count / batch_size)
    hosts.say(f"evaluate: {count:,} {label}.")
    batches = dataclasses.replace(pipeline, rows=rows).batches(split, stop=steps, augment=False)
    for step, batch in enumerate(hosts.with_progress(batches, steps)):
        span = range(step * batch_size, (step + 1) * batch_size)
        yield Numbered._make((batch, (span.start + rows).astype(np.int32), span))
