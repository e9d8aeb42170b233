"""Tells which form a user's photos come in, and reads that."""

import functools
import posixpath
from collections.abc import Sequence

from etils import epath

from ttig.data import manifest
from ttig.data.source import Source
from ttig.data.sources import coco, coco_files, flowers, paired, parquet, photos, rows, tree
from ttig.data.sources.rows import Options
from ttig.errors import UserError

COLUMNS = manifest.Columns(required=("image", "mask", "caption"), optional=("split",), listed="caption")

_MANIFESTS = [f"{stem}.{kind}" for stem in ("metadata", "manifest") for kind in ("csv", "jsonl", "tsv")]


def source(path: epath.Path, options: Options) -> Source:
    """`path` is a manifest, a Parquet file, or a folder."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Name a manifest with {COLUMNS}, or a folder of photos.")
    if not path.is_dir():
        if coco_files.are_here(path.parent, [path.name]):
            raise UserError(f"{path} holds COCO annotations. Name the folder that holds it and the photos.")
        return _listed_in(path.parent, [path.name], options)
    names = tree.files_in(path)
    if flowers.is_here(names):
        return flowers.source(path, names, options)
    if lists := [name for name in names if posixpath.basename(name).lower() in _MANIFESTS]:
        return _listed_in(path, _one_in_each_folder(path, lists), options)
    if lists := [name for name in names if parquet.is_one(name)]:
        return _listed_in(path, lists, options)
    if coco_files.are_here(path, names):
        if options.background is not None or options.classes:
            raise UserError(f"--background and --classes are for mask files, and {path} holds COCO annotations.")
        return coco.source(path, coco.Options(mask_frame=options.mask_frame))
    return rows.source(paired.read(path, names), options)


def _listed_in(root: epath.Path, lists: Sequence[str], options: Options) -> Source:
    are_several = len(lists) > 1
    listing = rows.Listing(f"{len(lists)} manifests, from {lists[0]} on" if are_several else f"the manifest {lists[0]}")
    unpacked = parquet.Unpacked()
    for name in lists:
        read = unpacked.read if parquet.is_one(name) else manifest.read
        found, faults = read(root / name, COLUMNS)
        listing.faults += faults
        its_split = photos.split_named_by(name) if are_several else None
        for where, cells in found:
            image = unpacked.files.get(cells["image"]) or _file(root, name, cells["image"])
            mask = unpacked.files.get(cells["mask"]) or _file(root, name, cells["mask"])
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
    tops = [row.image.key.split("/")[0].lower() for row in listed]
    if any(row.split for row in listed) or not set(tops) <= set(photos.SPLIT_NAMES):
        return listed
    return [row._replace(split=top) for row, top in zip(listed, tops, strict=True)]


def _one_in_each_folder(root: epath.Path, lists: Sequence[str]) -> Sequence[str]:
    by_folder: dict[str, str] = {}
    for name in lists:
        if (other := by_folder.setdefault(posixpath.dirname(name), name)) != name:
            raise UserError(f"{root} has both {other} and {name}. Give one of them as --source, or remove one.")
    return lists
