"""What every source of examples hands to `prepare`."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from PIL import Image

from ttig.text.tagging import Tagger

SPLITS = ("train", "val")


class Pair(NamedTuple):
    """An RGB photo and its class ids (mode L, 0 for the background), aligned and of one size."""

    photo: Image.Image
    segmentation: Image.Image


class Record(NamedTuple):
    name: str  # How messages refer to it: usually the photo's file.
    captions: Sequence[str]
    load: Callable[[], Pair]  # Raises UserError if the record is faulty. Called from several threads.


@dataclasses.dataclass
class Source:
    splits: dict[str, list[Record]]
    classes: Sequence[str]  # The names of ids 1, 2, ...
    tagger: Tagger
    lossless: bool = False  # Store PNG instead of JPEG.
    official: bool = False  # Official COCO's wordless captions and twin photos are left out, not faults.
    faults: list[str] = dataclasses.field(default_factory=list)  # Records too faulty to list in `splits`.
    left_out: Counter[str] = dataclasses.field(default_factory=Counter)  # Harmless omissions, by reason.
