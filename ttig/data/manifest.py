"""Reads a CSV or JSON Lines manifest, as people and spreadsheets save it."""

import ast
import contextlib
import csv
import dataclasses
import io
import itertools
import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from etils import epath

from ttig.errors import UserError
from ttig.storage import files

_SEPARATORS = ",;\t|"
_OTHER_NAMES = {
    "image": r"(image|img|photo)(_?(path|file|name|file_?name))?|file(_?(name|path))?|path",
    "mask": r"(mask|seg|segmentation|conditioning_image)(_?(image|path|file|name|file_?name))?",
    "caption": r"captions|texts?|prompts?|description",
}
_NUMBERED_CAPTION = r"(caption|text|prompt)_?[0-9]+"

type Record = tuple[str, Mapping[str, Any] | str]  # Where it is, and its fields by heading or its fault.


@dataclasses.dataclass(frozen=True)
class Columns:
    required: tuple[str, ...]
    optional: tuple[str, ...]
    numeric: tuple[str, ...] = ()  # Those for which JSON Lines may give a number.
    listed: str | None = None  # The one that may hold a list, which makes a row of each item.
    advice: Mapping[str, str] = dataclasses.field(default_factory=dict)  # For a row that lacks a required one.

    def __iter__(self) -> Iterator[str]:
        return iter(self.required + self.optional)

    def __str__(self) -> str:
        return f"{', '.join(self.required[:-1])} and {self.required[-1]}"

    def among(self, headings: Sequence[str], where: str) -> dict[str, str]:
        """The column that each heading stands for, if any. A column's own name beats the others that it goes by."""
        meanings: dict[str, str] = {}
        for column in self:
            found = [heading for heading in headings if _plain(heading) == column]
            if not found and column in _OTHER_NAMES:
                found = [heading for heading in headings if re.fullmatch(_OTHER_NAMES[column], _plain(heading))]
            if len(found) > 1:
                raise UserError(
                    f"{where} has two {column} columns, {found[0]!r} and {found[1]!r}. Name only one of them {column}."
                )
            if column == self.listed:
                found += [heading for heading in headings if re.fullmatch(_NUMBERED_CAPTION, _plain(heading))]
            meanings |= dict.fromkeys(found, column)
        return meanings


class Row(NamedTuple):
    where: str  # The file and line, for messages.
    cells: dict[str, str]  # By column. An optional one is empty if not given.


def read(path: epath.Path, columns: Columns) -> tuple[list[Row], list[str]]:
    """Returns the sound rows, and a fault for each other one."""
    if not path.exists() or path.is_dir():
        raise UserError(f"{path} is not a file. Name a CSV or JSON Lines manifest with {columns}.")
    text = files.read_text(path)
    if re.match(r"\s*\[\s*\{", text):
        raise UserError(
            f"{path} is one JSON array. Write JSON Lines: one object on each line, with no brackets or commas."
        )
    is_json = path.suffix.lower() == ".jsonl" or text.lstrip().startswith("{")
    lines = _json_lines(text) if is_json else _table(text, path, columns)
    return checked(((f"{path}, line {number}", fields) for number, fields in lines), columns)


def checked(records: Iterable[Record], columns: Columns) -> tuple[list[Row], list[str]]:
    rows, faults = [], []
    known: dict[tuple[str, ...], dict[str, str]] = {}
    for where, fields in records:
        if isinstance(fields, str):
            faults.append(f"{where}: {fields}")
            continue
        if (headings := tuple(fields)) not in known:
            known[headings] = columns.among(headings, where)
        try:
            rows += [Row(where, cells) for cells in _cells(fields, known[headings], columns)]
        except UserError as error:
            faults.append(f"{where}: {error}")
    return rows, faults


def _cells(fields: Mapping[str, Any], meanings: Mapping[str, str], columns: Columns) -> list[dict[str, str]]:
    """A row for each item of the listed column."""
    texts: dict[str, list[str]] = {column: [] for column in columns}
    for heading, column in meanings.items():
        for value in _items(fields[heading]) if column == columns.listed else [fields[heading]]:
            text = "" if value is None else str(value) if column in columns.numeric else value
            if not isinstance(text, str):
                raise UserError(f"the {column} is not text.")
            if "\0" in text:
                raise UserError(f"the {column} holds a NUL character. Remove it.")
            texts[column] += [text.strip()] if text.strip() else []
    if missing := [column for column in columns.required if not texts[column]]:
        advice = [columns.advice[column] for column in missing if column in columns.advice]
        raise UserError(" ".join([f"there is no {' and no '.join(missing)}.", *advice]))
    rows = itertools.product(*(values or [""] for values in texts.values()))
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _items(value: Any) -> list[Any]:
    """A table holds a list as JSON or Python prints it."""
    if isinstance(value, str) and re.fullmatch(r"\s*\[\s*([\"'].*)?\]\s*", value, re.DOTALL):
        for parse in (json.loads, _python_list):
            with contextlib.suppress(ValueError, SyntaxError):
                return parse(value)
    return value if isinstance(value, list) else [value]


def _python_list(text: str) -> list[str]:
    """NumPy prints no commas, and Python would join such texts into one."""
    quoted = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
    if re.sub(quoted, "", text).strip("[], \n"):
        raise ValueError(text)
    return [ast.literal_eval(item) for item in re.findall(quoted, text)]


def tidy_path(cell: str) -> str:
    """One spelling for each file, whichever system wrote the manifest."""
    return cell if "://" in cell else posixpath.normpath(cell.replace("\\", "/"))


def _plain(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def _json_lines(text: str) -> Iterator[tuple[int, Mapping[str, Any] | str]]:
    """Yields each line's number, with its fields or its fault."""
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if line.strip():
            try:
                fields = json.loads(line)
                yield number, fields if isinstance(fields, dict) else "it is not a JSON object."
            except json.JSONDecodeError as error:
                yield number, f"it is not one whole JSON object ({error.msg})."
            except (ValueError, RecursionError):
                yield number, "it holds a number or a nesting that is too large."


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
            elif any(cell.strip() for cell in cells) and list(map(_plain, cells)) != header:
                yield number, dict(itertools.zip_longest(header, cells[: len(header)], fillvalue=""))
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
            cells = list(map(_plain, next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))))
            if set(columns.required) <= {column for cell in cells for column in columns.among([cell], "").values()}:
                columns.among(cells, str(path))
                return index, separator, cells
    raise UserError(f"{path} has no header that names the columns {columns}. Add one.")
