"""What every source of examples hands to `prepare`."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from PIL import Image

from ttig.text.tagging import Tagger

SPLITS = ("train", "val")  # Every data set has these.
TEST = "test"  # Some have this too. It is scored on request, and chooses nothing.


class Pair(NamedTuple):
    """An RGB photo and its class ids (mode L, 0 for the background), aligned and of one size."""

    photo: Image.Image
    segmentation: Image.Image
    left_out: Sequence[str] = ()  # A reason for each of its annotations that the ids lack.


class LeftOut(Exception):
    """A record that turns out to be of no use, through no fault of the user's. Its message is the reason."""


class Record(NamedTuple):
    name: str  # How messages refer to it: usually the photo's file.
    captions: Sequence[str]
    load: Callable[[], Pair]  # Raises UserError if the record is faulty. Called from several threads.


@dataclasses.dataclass
class Source:
    splits: dict[str, list[Record]]
    classes: Sequence[str]  # The names of ids 1, 2, ...
    tagger: Tagger
    form: str = "records"  # What was found, in words, for the report.
    name: str | None = None  # Of the reader, which data sets and runs record.
    lossless: bool = False  # Store PNG instead of JPEG.
    official: bool = False  # A published set's wordless captions and twin photos are left out, not faults.
    faults: list[str] = dataclasses.field(default_factory=list)  # Records too faulty to list in `splits`.
    left_out: Counter[str] = dataclasses.field(default_factory=Counter)  # Harmless omissions, by reason.
    holds: object = None  # Whatever must live as long as the records can be loaded.
