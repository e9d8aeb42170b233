"""Times the training steps of several configs in turns, so that a machine's changes of pace touch all alike."""

import functools
import time
from collections.abc import Callable, Sequence

import jax
import numpy as np

from ttig import build
from ttig.config import Config
from ttig.runtime import memory, sharding
from ttig.training.planning import VOCABULARY_SIZE, AbstractStep
from ttig.training.step import Gan

_ROUNDS = 30


def relative_times(configs: Sequence[Config]) -> list[float]:
    """Each config's time for a step on one device, over the first's."""
    steps = [_compiled_step(config) for config in configs]
    memory.keep_freed_blocks()
    seconds = np.array([[_seconds(step) for step in steps] for _ in range(_ROUNDS)])
    return np.median(seconds / seconds[:, :1], axis=0).tolist()


def _compiled_step(config: Config) -> Callable[[], object]:
    """Its inputs are all ones, as their values do not change its time."""
    shapes = AbstractStep(config)  # Its networks are an accelerator's.
    gan = Gan(config, build.networks(config, VOCABULARY_SIZE, training=True))
    ones = jax.tree.map(lambda x: np.ones(x.shape, x.dtype), (shapes.state, shapes.frozen, shapes.batch))
    inputs = jax.device_put(ones)
    return functools.partial(sharding.jit(gan.step).lower(*inputs).compile(), *inputs)


def _seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(step())
    return time.perf_counter() - start
