"""Photos that a manifest or a Parquet file lists, or several that lie in a folder."""

import functools
import posixpath
from collections.abc import Sequence

from etils import epath

from ttig.data import manifest
from ttig.data.source import Source
from ttig.data.sources import coco_files, parquet, photos, rows
from ttig.data.sources.rows import Options
from ttig.errors import UserError

COLUMNS = manifest.Columns(
    required=("image", "mask", "caption"), optional=("split",), listed="caption", advice={"mask": rows.OFFER_TO_FILL}
)

_WITHOUT_MASKS = manifest.Columns(required=("image", "caption"), optional=("mask", "split"), listed="caption")
_MANIFESTS = [f"{stem}.{kind}" for stem in ("metadata", "manifest") for kind in ("csv", "jsonl", "tsv")]


def read(path: epath.Path, names: Sequence[str], options: Options) -> Source | None:
    if not path.is_dir():
        if coco_files.are_here(path.parent, [path.name]):
            raise UserError(f"{path} holds COCO annotations. Name the folder that holds it and the photos.")
        return _listed_in(path.parent, [path.name], options)
    if lists := [name for name in names if posixpath.basename(name).lower() in _MANIFESTS]:
        return _listed_in(path, _one_in_each_folder(path, lists), options)
    if lists := [name for name in names if parquet.is_one(name)]:
        return _listed_in(path, lists, options)
    return None


def _listed_in(root: epath.Path, lists: Sequence[str], options: Options) -> Source:
    are_several = len(lists) > 1
    listing = rows.Listing(f"{len(lists)} manifests, from {lists[0]} on" if are_several else f"the manifest {lists[0]}")
    unpacked = parquet.Unpacked()
    for name in lists:
        reader = unpacked.read if parquet.is_one(name) else manifest.read
        found, faults = reader(root / name, _WITHOUT_MASKS if options.fill_masks else COLUMNS)
        listing.faults += faults
        its_split = photos.split_named_by(name) if are_several else None
        for where, cells in found:
            image = unpacked.files.get(cells["image"]) or _file(root, name, cells["image"])
            mask = (unpacked.files.get(cells["mask"]) or _file(root, name, cells["mask"])) if cells["mask"] else None
            listing.rows.append(rows.Row(where, image, mask, cells["caption"], cells["split"] or its_split or ""))
    if posixpath.basename(lists[0]).lower().startswith("metadata."):
        listing.rows = _split_by_folder(listing.rows)
    result = rows.source(listing, options)
    result.holds = unpacked
    return result


@functools.lru_cache(maxsize=64)  # A photo's rows are mostly together.
def _file(root: epath.Path, listed_in: str, cell: str) -> rows.File:
    path = manifest.tidy_path(cell)
    if "://" not in path:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(listed_in), path))
    return rows.file_in(root, path)


def _split_by_folder(listed: list[rows.Row]) -> list[rows.Row]:
    """Hugging Face's one list may serve the folders train/ and test/ beside it."""
    by_folder = [row._replace(split=photos.split_folder_of(row.image.key) or "") for row in listed]
    is_complete = all(row.split for row in by_folder) and not any(row.split for row in listed)
    return by_folder if is_complete else listed


def _one_in_each_folder(root: epath.Path, lists: Sequence[str]) -> Sequence[str]:
    by_folder: dict[str, str] = {}
    for name in lists:
        if (other := by_folder.setdefault(posixpath.dirname(name), name)) != name:
            raise UserError(f"{root} has both {other} and {name}. Give one of them as --source, or remove one.")
    return lists
