"""A user's own photos, listed in a manifest, as a source of examples."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from etils import epath
from PIL import Image

from ttig import images, masks
from ttig.data import manifest, photos
from ttig.data.source import SPLITS, Pair, Record, Source
from ttig.errors import UserError
from ttig.text.tagging import Tagger

COLUMNS = manifest.Columns(required=("image", "mask", "caption"), optional=("split",))


class Row(NamedTuple):
    where: str
    image: str
    mask: str
    caption: str
    split: str


@dataclasses.dataclass(frozen=True)
class Options:
    classes: Sequence[str] = ()  # The names of ids 1, 2, ... if the masks are label maps to keep as such.
    background: str | None = None
    mask_frame: str | None = None


def source(path: epath.Path, options: Options) -> Source:
    if len(options.classes) > masks.MAX_CLASSES:
        raise UserError(f"--classes names {len(options.classes)} classes, and the limit is {masks.MAX_CLASSES}.")
    if options.background is not None:
        masks.read(np.zeros((1, 1)), options.background)  # A misspelt option is one fault, not one per photo.
    listed, faults = manifest.read(path, COLUMNS)
    rows = [Row(where, **cells) for where, cells in listed]
    result = Source({}, options.classes or ["object"], Tagger.english(), faults=faults)
    by_photo: dict[str, list[Row]] = {}
    for row in rows:
        by_photo.setdefault(manifest.tidy_path(row.image), []).append(row)

    has_splits = any(row.split for row in rows)
    records: dict[str, dict[str, Record]] = {split: {} for split in SPLITS}
    for name, its_rows in sorted(by_photo.items()):
        try:
            split = _split(its_rows) if has_splits else "train"
            load = functools.partial(_load, path.parent / name, path.parent / _mask(its_rows), options)
        except UserError as error:
            faults.append(str(error))
            continue
        if split == "test":
            result.left_out["photos of the test split"] += 1
        else:
            records[split][name] = Record(str(path.parent / name), [row.caption for row in its_rows], load)
    if records["val"]:
        result.splits = {split: list(records[split].values()) for split in SPLITS}
    else:
        result.splits = photos.hold_out(records["train"])
    return result


def _split(rows: Sequence[Row]) -> str:
    for row in rows:
        if row.split.lower() not in photos.SPLIT_NAMES:
            raise UserError(
                f"{row.where}: the split is {row.split!r}. Write train, val or test in every row, or in none."
            )
        if photos.SPLIT_NAMES[row.split.lower()] != photos.SPLIT_NAMES[rows[0].split.lower()]:
            raise UserError(f"{row.where}: {row.image} is in both {rows[0].split} and {row.split}. Remove it from one.")
    return photos.SPLIT_NAMES[rows[0].split.lower()]


def _mask(rows: Sequence[Row]) -> str:
    for row in rows:
        if manifest.tidy_path(row.mask) != manifest.tidy_path(rows[0].mask):
            raise UserError(
                f"{row.where}: {row.image} has two masks, {rows[0].mask} and {row.mask}. Merge them into one."
            )
    return manifest.tidy_path(rows[0].mask)


def _load(photo_path: epath.Path, mask_path: epath.Path, options: Options) -> Pair:
    pictures, faults = [], []
    for path in (photo_path, mask_path):
        try:
            pictures.append(images.read(path))
        except UserError as error:
            faults.append(str(error))
    if faults:
        raise UserError(" ".join(faults))
    photo, mask = pictures
    ids = masks.read(mask, options.background, len(options.classes), name=str(mask_path))
    # A mask with an EXIF tag of its own has been turned upright by the reader.
    mask_frame = options.mask_frame if images.exif_turn(mask) is None else "upright"
    return photos.align(str(photo_path), photo, Image.fromarray(ids), mask_frame)
