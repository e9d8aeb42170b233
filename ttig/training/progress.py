"""Shows throughput and time left: as a bar in a terminal or notebook, and as lines in a job's log."""

import time
from collections.abc import Mapping

from tqdm.auto import tqdm

from ttig.runtime import hosts


class Progress:
    def __init__(self, name: str, start: int, stop: int) -> None:
        self._name, self._step, self._stop = name, start, stop
        hidden = None if hosts.is_lead() else True  # None hides it outside a terminal.
        self._bar = tqdm(desc=name, initial=start, total=stop, unit="step", smoothing=0.05, disable=hidden)
        self._batch_size, self._waited = 0, 0.0
        self._mark = start, time.perf_counter()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, batch_size: int, waited: float) -> None:
        """Call once a step has been dispatched, with the seconds that its batch kept it waiting."""
        self._waited += waited
        self._step += 1
        self._batch_size = batch_size
        self._bar.update()

    def report(self, losses: Mapping[str, float]) -> dict[str, float]:
        """Shows the total losses. Returns the speed since the last report."""
        (step, then), now = self._mark, time.perf_counter()
        self._mark = self._step, now
        seconds_per_step = (now - then) / (self._step - step)
        rate = self._batch_size / seconds_per_step
        totals = [f"{name.split('/')[0]} {value:.3f}" for name, value in losses.items() if name.endswith("/total")]
        status = ", ".join([f"{rate:,.1f} images/s", *totals])
        if self._bar.disable:
            left = tqdm.format_interval((self._stop - self._step) * seconds_per_step)
            hosts.say(f"{self._name}: step {self._step:,}/{self._stop:,}, {status}, {left} left")
        else:
            self._bar.set_postfix_str(status)
        waited, self._waited = self._waited, 0.0
        return {"speed/images_per_second": rate, "speed/input_wait_share": waited / (now - then)}
