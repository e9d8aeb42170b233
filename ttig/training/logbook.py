"""Keeps losses.csv and its picture up to date. Failing to write either costs a warning, and never the training."""

import contextlib
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping

from etils import epath

from ttig.errors import UserError, as_os_errors
from ttig.imaging import images
from ttig.reports import curves
from ttig.runtime import hosts
from ttig.storage import loss_table

PICTURE = "losses.png"

_TIME_SHARE = 0.01  # Of training's time, the most that either file may take between checkpoints.
_FIRST_PICTURE_SECONDS = 30


class Logbook:
    """Every host may call it. Only the lead's does anything."""

    def __init__(self, workdir: epath.Path, start: int) -> None:
        """Rows beyond `start` are dropped: no checkpoint holds those steps, so they will be trained again."""
        self._rows = [row for row in _earlier_rows(workdir) if row["step"] <= start] if hosts.is_lead() else []
        self._table = _Chore(lambda: loss_table.write(workdir, self._rows), wait=0)
        self._picture = _Chore(lambda: images.write(workdir / PICTURE, curves.plot(self._rows)), _FIRST_PICTURE_SECONDS)

    def __enter__(self) -> "Logbook":
        return self

    def __exit__(self, *_: object) -> None:
        self._table.catch_up()
        self._picture.catch_up()

    def add(self, step: int, values: Mapping[str, float]) -> None:
        if hosts.is_lead():
            self._rows.append({"step": step, **values})
            self._table.request()
            self._picture.request()

    def flush(self) -> None:
        """Call this before saving a checkpoint, so that the table has every step that the checkpoint has."""
        self._table.catch_up()


class _Chore:
    """Rewrites a file as often as it can afford to. Both files grow with the run."""

    def __init__(self, write: Callable[[], None], wait: float) -> None:
        self._write, self._due, self._is_behind = write, time.monotonic() + wait, False

    def request(self) -> None:
        self._is_behind = True
        if time.monotonic() >= self._due:
            self.catch_up()

    def catch_up(self) -> None:
        if not self._is_behind:
            return
        before = time.monotonic()
        with warning_on_failure():
            self._write()
            self._is_behind = False
        self._due = before + (time.monotonic() - before) / _TIME_SHARE


@contextlib.contextmanager
def warning_on_failure() -> Iterator[None]:
    try:
        with as_os_errors():
            yield
    except (UserError, OSError) as error:
        print(f"ttig: {error} Training goes on.", file=sys.stderr, flush=True)


def _earlier_rows(workdir: epath.Path) -> list[dict[str, float]]:
    with warning_on_failure():
        try:
            return loss_table.read(workdir)
        except ValueError as error:  # It may be the user's own work.
            aside = workdir / f"losses.{uuid.uuid4().hex[:8]}.csv"
            (workdir / loss_table.FILE).rename(aside)
            raise UserError(f"{workdir / loss_table.FILE} was changed, so it is now {aside.name}.") from error
    return []
