"""TensorBoard summaries, which the lead host writes. Failing to costs a warning, and never the training."""

import contextlib
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf
from clu import metric_writers
from etils import epath

from ttig.errors import UserError
from ttig.runtime import hosts
from ttig.training.logbook import warning_on_failure


class Summaries:
    """Flushes each entry, as a preemption may come without notice."""

    def __init__(self, workdir: epath.Path) -> None:
        self._folder = workdir / "summaries"
        self._writer = metric_writers.MultiWriter([])
        if hosts.is_lead():
            with self._writing():
                self._writer = metric_writers.SummaryWriter(str(self._folder))

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        with self._writing():
            self._writer.write_scalars(step, values)

    def picture(self, step: int, name: str, pixels: np.ndarray) -> None:
        with self._writing():
            self._writer.write_images(step, {name: pixels[None]})

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with warning_on_failure():
            try:
                yield
                self._writer.flush()
            except tf.errors.OpError as error:
                reason = error.message.splitlines()[0].rpartition("; ")[2]
                raise UserError(f"Cannot write to {self._folder}: {reason}.") from error
