"""What the sources of real photos share: lining a mask up with its photo, and holding photos out."""

import hashlib
import re
from collections.abc import Iterable, Mapping

from PIL import Image

from ttig.data.source import LeftOut, Pair, Record
from ttig.errors import UserError
from ttig.imaging import images

HELD_OUT_SHARE = 0.1
_FEW = 8
SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
}


def split_folder_of(path: str) -> str | None:
    """The split after which one of a file's folders is named."""
    return _first_split(path.lower().split("/")[:-1])


def split_named_by(path: str) -> str | None:
    """For a file that lists photos. Its folder counts first, then a word of its name, and then a word of a folder's."""
    folders, _, file = path.lower().rpartition("/")
    return split_folder_of(path) or _first_split(re.findall("[a-z]+", f"{file} {folders}"))


def _first_split(words: Iterable[str]) -> str | None:
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


def align(name: str, photo: Image.Image, segmentation: Image.Image, mask_frame: str | None) -> Pair:
    """Turns a photo upright by its EXIF tag, together with its mask if that was drawn on the stored pixels.

    Args:
        name: The photo's name in messages.
        photo: As stored.
        segmentation: Class ids.
        mask_frame: "upright" or "stored", for a photo whose shape does not tell what the mask was drawn on.
    """
    turn, stored = images.exif_turn(photo), images.to_rgb(photo, name)
    upright = stored if turn is None else stored.transpose(turn)
    if segmentation.size not in (stored.size, upright.size):
        sizes = [f"{image.width}×{image.height}" for image in (upright, segmentation)]
        raise UserError(f"{name} is {sizes[0]}, but its mask is {sizes[1]}. They must have one size.")
    if turn is None:
        return Pair(upright, segmentation)
    if stored.size != upright.size:
        mask_frame = "stored" if segmentation.size == stored.size else "upright"
    elif mask_frame is None:
        raise UserError(
            f"{name} has an EXIF rotation that keeps its shape, so it is ambiguous which way up its mask is. Add "
            "--mask-frame upright if masks were drawn on photos as viewers show them, or else --mask-frame stored."
        )
    return Pair(upright, segmentation.transpose(turn) if mask_frame == "stored" else segmentation)


def split(records: Mapping[str, Record]) -> dict[str, list[Record]]:
    """As `hold_out`, except that if all the few held-out photos are faulty, the next one joins them."""
    train, val = hold_out(records).values()
    while len(train) > 1 and len(val) < _FEW and not any(map(_is_sound, val)):
        val.append(train.pop(0))
    return {"train": train, "val": val}


def _is_sound(record: Record) -> bool:
    try:
        record.load()
    except (UserError, LeftOut):
        return False
    return True


def hold_out(records: Mapping[str, Record]) -> dict[str, list[Record]]:
    """Splits by a hash of each key, so that adding or reordering photos moves none of the others.

    If that leaves a split empty, as it can with a few photos, the photo nearest to the threshold fills it.
    """
    draws = {key: int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) / 2**64 for key in records}
    ranked = sorted(records, key=draws.__getitem__)
    held_out = min(max(sum(draw < HELD_OUT_SHARE for draw in draws.values()), 1), len(records) - 1)
    return {"train": [records[key] for key in ranked[held_out:]], "val": [records[key] for key in ranked[:held_out]]}
