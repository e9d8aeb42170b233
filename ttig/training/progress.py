"""Shows throughput and time left: as a bar in a terminal or notebook, and as lines in a job's log."""

import time
from collections.abc import Mapping

from tqdm.auto import tqdm


class Progress:
    def __init__(self, name: str, start: int, stop: int) -> None:
        self._name, self._start, self._step, self._stop = name, start, start, stop
        print(f"{name}: compiling the step.", flush=True)
        self._bar = tqdm(desc=name, initial=start, total=stop, unit="step", smoothing=0.05, disable=None)
        self._batch_size = 0
        self._mark = start, time.perf_counter()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, batch_size: int) -> None:
        """Call once a step has been dispatched."""
        if self._step == self._start:  # Compilation is over, and should not count against the speed.
            self._mark = self._start, time.perf_counter()
            if not self._bar.disable:
                self._bar.unpause()
        self._step += 1
        self._batch_size = batch_size
        self._bar.update()

    def report(self, losses: Mapping[str, float]) -> float:
        """Shows the total losses. Returns the images per second since the last report."""
        (step, then), now = self._mark, time.perf_counter()
        self._mark = self._step, now
        seconds_per_step = (now - then) / (self._step - step)
        rate = self._batch_size / seconds_per_step
        totals = [f"{name.split('/')[0]} {value:.3f}" for name, value in losses.items() if name.endswith("/total")]
        status = ", ".join([f"{rate:,.1f} images/s", *totals])
        if self._bar.disable:
            left = tqdm.format_interval((self._stop - self._step) * seconds_per_step)
            print(f"{self._name}: step {self._step:,}/{self._stop:,}, {status}, {left} left", flush=True)
        else:
            self._bar.set_postfix_str(status)
        return rate
