"""Traces a few steps for TensorBoard's profile tab or Perfetto."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator

import jax
from etils import epath

from ttig.runtime import hosts
from ttig.storage import buckets

_WARM_UP_STEPS = 10
_TRACED_STEPS = 5


@contextlib.contextmanager
def tracing(workdir: epath.Path, start: int, stop: int, enabled: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function to call before each step. A run too short to warm up has its last steps traced."""
    first = max(min(start + _WARM_UP_STEPS, stop - _TRACED_STEPS), start) + 1

    def before(step: int) -> None:
        if step == first and enabled and hosts.is_lead():
            local = epath.Path(trace.enter_context(tempfile.TemporaryDirectory()))
            trace.callback(buckets.copy_tree, local, workdir / "summaries")
            trace.enter_context(jax.profiler.trace(local, create_perfetto_trace=True))
        elif step == first + _TRACED_STEPS:
            trace.close()

    with contextlib.ExitStack() as trace:
        yield before
