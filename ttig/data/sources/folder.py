"""Tells which form a user's photos come in, and reads that."""

from collections.abc import Callable, Sequence

from etils import epath

from ttig.data.source import Source
from ttig.data.sources import coco, flowers, listed, paired, tree
from ttig.data.sources.rows import Options
from ttig.errors import UserError
from ttig.registry import Registry

__all__ = ["SOURCES", "Options", "source"]

type Reader = Callable[[epath.Path, Sequence[str], Options], Source | None]
"""Gets the path that the user gave and, if that is a folder, its files. Returns None if they are not of its form."""

# They are asked in this order, after any that the user has added.
SOURCES = Registry[Reader](
    "source", {"oxford_flowers": flowers.read, "manifest": listed.read, "coco": coco.read, "paired": paired.read}
)


def source(path: epath.Path, options: Options) -> Source:
    if not path.exists():
        raise UserError(f"{path} does not exist. Name a manifest with {listed.COLUMNS}, or a folder of photos.")
    names = tree.files_in(path) if path.is_dir() else []
    for name in (*SOURCES.added, *SOURCES.built_in):
        if found := SOURCES[name](path, names, options):
            found.name = name
            return found
    raise UserError(
        f"{path} holds no data in a form that ttig reads: a manifest.csv or metadata.jsonl, Parquet files, COCO "
        "annotations, or photos that each have a text file of the same name. A manifest of another name is "
        "given as --source itself."
    )
