"""Reads a CSV or JSON Lines manifest, as people and spreadsheets save it."""

import csv
import dataclasses
import io
import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from etils import epath

from ttig.errors import UserError

_SEPARATORS = ",;\t|"


@dataclasses.dataclass(frozen=True)
class Columns:
    required: tuple[str, ...]
    optional: tuple[str, ...]
    numeric: tuple[str, ...] = ()  # Those for which JSON Lines may give a number.

    def __iter__(self) -> Iterator[str]:
        return iter(self.required + self.optional)

    def __str__(self) -> str:
        return f"{', '.join(self.required[:-1])} and {self.required[-1]}"


class Row(NamedTuple):
    where: str  # The file and line, for messages.
    cells: dict[str, str]  # By column. An optional one is empty if not given.


def read(path: epath.Path, columns: Columns) -> tuple[list[Row], list[str]]:
    """Returns the sound rows, and a fault for each other one."""
    if not path.exists() or path.is_dir():
        raise UserError(f"{path} is not a file. Name a CSV or JSON Lines manifest with {columns}.")
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f'{path} is not UTF-8 text (byte {error.start:,}). Save it as "CSV UTF-8".') from None
    if re.match(r"\s*\[\s*\{", text):
        raise UserError(
            f"{path} is one JSON array. Write JSON Lines: one object on each line, with no brackets or commas."
        )
    rows, faults, is_json = [], [], path.suffix.lower() == ".jsonl" or text.lstrip().startswith("{")
    for line, fields in _json_lines(text) if is_json else _table(text, path, columns):
        where = f"{path}, line {line}"
        if isinstance(fields, str):
            faults.append(f"{where}: {fields}")
            continue
        values = {_column(key): "" if value is None else value for key, value in fields.items()}
        cells = {column: values.get(column, "") for column in columns}
        cells |= {column: str(cells[column]) for column in columns.numeric}
        if wrong := [column for column, value in cells.items() if not isinstance(value, str)]:
            faults.append(f"{where}: the {wrong[0]} is not text. Write one line for each caption.")
        elif missing := [column for column in columns.required if not cells[column].strip()]:
            faults.append(f"{where}: there is no {' and no '.join(missing)}.")
        else:
            rows.append(Row(where, {column: value.strip() for column, value in cells.items()}))
    return rows, faults


def tidy_path(cell: str) -> str:
    """One spelling for each file, whichever system wrote the manifest."""
    return cell if "://" in cell else posixpath.normpath(cell.replace("\\", "/"))


def _column(heading: str) -> str:
    return heading.strip().lower()


def _json_lines(text: str) -> Iterator[tuple[int, Mapping[str, Any] | str]]:
    """Yields each line's number, with its fields or its fault."""
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if line.strip():
            try:
                fields = json.loads(line)
                yield number, fields if isinstance(fields, dict) else "it is not a JSON object."
            except json.JSONDecodeError as error:
                yield number, f"it is not one whole JSON object ({error.msg})."


def _table(text: str, path: epath.Path, columns: Columns) -> Iterator[tuple[int, Mapping[str, Any] | str]]:
    """Likewise for CSV. The header is the first line that names the columns, and it shows the separator."""
    lines = io.StringIO(text, newline=None).readlines()
    start, separator, header = _header(lines, path, columns)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    number = start + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                yield (
                    number,
                    f"it has more cells than the header. Put quotes around a caption that contains {separator!r}.",
                )
            elif any(_swallowed_a_row(cell, separator, columns) for cell in cells):
                yield number, 'a quote (") opens here and runs into the next rows. Close it, or remove it.'
            elif any(cell.strip() for cell in cells) and list(map(_column, cells)) != header:
                yield number, dict(zip(header, cells, strict=False))
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {number}: {error}. Look for a quote that is never closed.") from error


def _swallowed_a_row(cell: str, separator: str, columns: Columns) -> bool:
    """A caption may span lines, but not ones with a row's separators and a file's name."""
    return any(
        line.count(separator) >= len(columns.required) - 1
        and any(end in line.lower() for end in (".png", ".jpg", ".jpeg"))
        for line in cell.split("\n")[1:]
    )


def _header(lines: list[str], path: epath.Path, columns: Columns) -> tuple[int, str, list[str]]:
    for index, line in enumerate(lines[:100]):
        for separator in _SEPARATORS:
            cells = [
                _column(cell) for cell in next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))
            ]
            if set(columns.required) <= set(cells):
                if repeated := [column for column in columns if cells.count(column) > 1]:
                    raise UserError(f"{path} has two {repeated[0]} columns. Keep one, with one row for each caption.")
                return index, separator, cells
    raise UserError(f"{path} has no header that names the columns {columns}. Add one.")
