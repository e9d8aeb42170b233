"""losses.csv: a row for each logged step of a workdir, and a column for each value."""

import csv
import io
from collections.abc import Mapping, Sequence

from etils import epath

from ttig.storage import files

FILE = "losses.csv"


def read(workdir: epath.Path) -> list[dict[str, float]]:
    """Raises ValueError if the file is not as `write` leaves it."""
    if not (workdir / FILE).exists():
        return []
    try:
        rows = csv.DictReader(io.StringIO(files.read_text(workdir / FILE)))
        return [{name: float(cell) for name, cell in row.items() if cell} | {"step": int(row["step"])} for row in rows]
    except (KeyError, TypeError, csv.Error) as error:
        raise ValueError("it is not a table of steps and numbers") from error


def write(workdir: epath.Path, rows: Sequence[Mapping[str, float]]) -> None:
    """A loss that was switched on or off on resuming has empty cells."""
    text = io.StringIO()
    names = dict.fromkeys(["step", *(name for row in rows for name in row)])
    writer = csv.DictWriter(text, names, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: f"{value:.7g}" for name, value in row.items()} | {"step": row["step"]} for row in rows)
    files.write(workdir / FILE, text.getvalue().encode())
