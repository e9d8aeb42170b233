"""Reads a Parquet file as a manifest. Its pictures are paths, or are stored in it as Hugging Face does."""

import functools
import hashlib
import posixpath
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from etils import epath

from ttig.data import manifest
from ttig.data.sources import rows
from ttig.errors import UserError

_ROWS_AT_ONCE = 64


def is_one(name: str) -> bool:
    return name.lower().endswith(".parquet")


class Unpacked:
    """The stored pictures, as temporary files that last as long as this does. Parquet cannot read one row alone."""

    def __init__(self) -> None:
        self.files: dict[str, rows.File] = {}  # By the cell that stands for each.

    def read(self, path: epath.Path, columns: manifest.Columns) -> tuple[list[manifest.Row], list[str]]:
        try:
            return manifest.checked(self._records(path, columns), columns)
        except pa.ArrowException as error:
            raise UserError(f"{path} is not a whole Parquet file. Copy or download it again.") from error

    def _records(self, path: epath.Path, columns: manifest.Columns) -> Iterator[tuple[str, Mapping[str, Any]]]:
        with path.open("rb") as file:
            table = pq.ParquetFile(file, pre_buffer=False, buffer_size=2**20)
            meanings = columns.among(table.schema_arrow.names, str(path))
            if not set(columns.required) <= set(meanings.values()):
                raise UserError(f"{path} has the columns {', '.join(table.schema_arrow.names)}. It needs {columns}.")
            batches = table.iter_batches(_ROWS_AT_ONCE, columns=list(meanings))
            for number, record in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
                place = f"{path}/row {number}"
                yield (
                    f"{path}, row {number}",
                    {name: self._cell(value, f"{place}/{name}") for name, value in record.items()},
                )

    def _cell(self, value: Any, place: str) -> Any:
        content, name = (value.get("bytes"), value.get("path")) if isinstance(value, dict) else (value, None)
        if not isinstance(content, bytes):
            return name or value
        key = hashlib.sha256(content).hexdigest()
        if key not in self.files:
            copy = epath.Path(self._folder.name, key)
            copy.write_bytes(content)
            self.files[key] = rows.File(key, copy, f"{place}/{posixpath.basename(name)}" if name else place)
        return key

    @functools.cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory()
