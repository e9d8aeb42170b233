"""Rows that each name a photo, a mask and a caption, as a source of examples. All forms but COCO's become such rows."""

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from etils import epath
from PIL import Image

from ttig.data.source import SPLITS, TEST, Pair, Record, Source
from ttig.data.sources import filling, photos
from ttig.errors import UserError
from ttig.imaging import images, masks
from ttig.imaging.masks import backgrounds, guessing
from ttig.text.tagging import Tagger

OFFER_TO_FILL = "To have the missing masks made from the others, add --fill-masks."

_MASKS_SAMPLED = 40
_PLAIN_SHARE = 0.8  # If so many of a set's masks are plainly white on black, its close-ups are taken to be too.


class File(NamedTuple):
    key: str  # The same wherever the source is, and for each row of one photo.
    path: epath.Path
    name: str  # In messages.


class Row(NamedTuple):
    where: str
    image: File
    mask: File | None  # None, for `fill_masks` to make one.
    caption: str
    split: str = ""


@dataclasses.dataclass(frozen=True)
class Options:
    classes: Sequence[str] = ()  # The names of ids 1, 2, ... if the masks are label maps to keep as such.
    background: str | None = None
    mask_frame: str | None = None
    fill_masks: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.classes, str):
            raise UserError(f"--classes is the text {self.classes!r}. Give a list of names.")
        if len(self.classes) > masks.MAX_CLASSES:
            raise UserError(f"--classes names {len(self.classes)} classes, and the limit is {masks.MAX_CLASSES}.")
        if not all(self.classes) or len({name.casefold() for name in self.classes}) < len(self.classes):
            raise UserError(f"--classes {','.join(self.classes)} has an empty or repeated name. Name each id once.")
        if self.fill_masks and len(self.classes) > 1:
            raise UserError("--fill-masks tells objects from background, but not one of --classes from another.")
        backgrounds.check(self.background)
        if self.mask_frame not in (None, "upright", "stored"):
            raise UserError(f"--mask-frame is {self.mask_frame!r}. It must be upright or stored.")


@dataclasses.dataclass
class Listing:
    """What a reader has found."""

    form: str
    rows: list[Row] = dataclasses.field(default_factory=list)
    faults: list[str] = dataclasses.field(default_factory=list)
    left_out: Counter[str] = dataclasses.field(default_factory=Counter)


def file_in(folder: epath.Path, relative: str) -> File:
    return File(relative, folder / relative, str(folder / relative))


def source(listing: Listing, options: Options, load: Callable[[File, File], Pair] | None = None) -> Source:
    """`load` turns a photo and its mask into a pair, if the mask reader is not to."""
    classes = options.classes or ["object"]
    result = Source({}, classes, Tagger.english(), listing.form, faults=listing.faults, left_out=listing.left_out)
    by_photo: dict[str, list[Row]] = {}
    for row in listing.rows:
        by_photo.setdefault(row.image.key, []).append(row)
    if not load:
        given = [mask for _, rows in sorted(by_photo.items()) if (mask := rows[0].mask)]
        close_ups = _are_white_on_black(given, options)
        load = functools.partial(_load, options=options, close_ups=close_ups)

    has_splits = any(row.split for row in listing.rows)
    records: dict[str, dict[str, Record]] = {split: {} for split in (*SPLITS, TEST)}
    unmasked = []
    for key, its_rows in sorted(by_photo.items()):
        photo = its_rows[0].image
        try:
            split, mask = _split(its_rows) if has_splits else "train", _mask(its_rows)
        except UserError as error:
            result.faults.append(str(error))
            continue
        captions = [row.caption for row in its_rows]
        if mask:
            records[split][key] = Record(photo.name, captions, functools.partial(load, photo, mask))
        else:
            unmasked.append((split, photo, captions))
    if unmasked:
        filler = filling.Filler([record for found in records.values() for record in found.values()])
        for split, photo, captions in unmasked:
            records[split][photo.key] = filler.record(photo.name, photo.path, captions)
        result.form += f", with {len(unmasked):,} masks made from {filler.examples_used:,} examples"
    result.splits = {split: list(found.values()) for split, found in records.items()}
    if not records["val"]:
        result.splits |= photos.split(records["train"])
    return result


def _split(rows: Sequence[Row]) -> str:
    first = rows[0]
    for row in rows:
        if row.split.lower() not in photos.SPLIT_NAMES:
            raise UserError(
                f"{row.where}: the split is {row.split!r}. Give train, val or test for every photo, or none."
            )
        if photos.SPLIT_NAMES[row.split.lower()] != photos.SPLIT_NAMES[first.split.lower()]:
            raise UserError(
                f"{row.where}: {row.image.name} is in both {first.split} and {row.split}. Remove it from one."
            )
    return photos.SPLIT_NAMES[first.split.lower()]


def _mask(rows: Sequence[Row]) -> File | None:
    first = next((row.mask for row in rows if row.mask), None)
    for row in rows:
        if first and row.mask and row.mask.key != first.key:
            raise UserError(
                f"{row.where}: {row.image.name} has two masks, {first.name} and {row.mask.name}. Merge them into one."
            )
    return first


def _are_white_on_black(all_masks: Sequence[File], options: Options) -> bool:
    if options.background is not None or len(options.classes) > 1:
        return False
    sample, plain = all_masks[:: len(all_masks) // _MASKS_SAMPLED + 1], 0
    for mask in sample:
        with contextlib.suppress(UserError):
            masks.read(mask.path)
            plain += 1
    return plain >= _PLAIN_SHARE * len(sample)


def _load(photo_file: File, mask_file: File, options: Options, close_ups: bool) -> Pair:
    faults, photo = [], None
    try:
        photo = images.read(photo_file.path, photo_file.name)
    except UserError as error:
        faults.append(str(error))
    try:
        is_cut_out = mask_file == photo_file
        mask = photo if is_cut_out else _picture_unless_an_array(mask_file)
        if mask and is_cut_out and options.background is None and guessing.opaque_parts(mask).all():
            raise UserError(f"{photo_file.name} has no mask, and no transparency, so it is not a cut-out.")
        ids = masks.read(mask or mask_file.path, options.background, len(options.classes), mask_file.name, close_ups)
    except UserError as error:
        faults.append(str(error))
    if faults or not photo:
        raise UserError(" ".join(dict.fromkeys(faults)))
    # A mask with an EXIF tag of its own has been turned upright by the reader.
    mask_frame = "upright" if mask and images.exif_turn(mask) is not None else options.mask_frame
    return photos.align(photo_file.name, photo, Image.fromarray(ids), mask_frame)


def _picture_unless_an_array(file: File) -> Image.Image | None:
    return None if file.path.suffix.lower() == ".npy" else images.read(file.path, file.name)
