"""TensorBoard summaries."""

import contextlib
from collections.abc import Iterator

from clu import metric_writers
from etils import epath


@contextlib.contextmanager
def writing(workdir: epath.Path) -> Iterator[metric_writers.MetricWriter]:
    writer = metric_writers.SummaryWriter(str(workdir / "summaries"))
    with contextlib.closing(writer), metric_writers.ensure_flushes(writer):
        yield writer
