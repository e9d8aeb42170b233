"""A small data set as NumPy arrays, for machines without TensorFlow.

python -m benchmarks.arrays --data DATA --out DIR
"""

import argparse
import dataclasses
import functools
import io
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from etils import epath
from PIL import Image

from ttig.config import Config
from ttig.data import order
from ttig.data.source import SPLITS
from ttig.storage import folders
from ttig.structs import Batch
from ttig.text.vocabulary import Vocabulary


def pack(data_folder: epath.Path, out: epath.Path) -> None:
    """Photos and masks stay compressed, as arrays of bytes."""
    from ttig.data.schema import Example, Prepared

    data = Prepared.open(data_folder)
    with folders.creating(out) as draft:
        examples = {split: list(map(Example.parse, data.records(split))) for split in SPLITS}
        files: Any = {
            f"{split}/{index}/{part}": np.frombuffer(getattr(example, part), np.uint8)
            for split in SPLITS
            for index, example in enumerate(examples[split])
            for part in ("image", "segmentation")
        }
        np.savez(draft / "photos.npz", **files)
        captions = {split: [[text for text, _ in example.captions] for example in examples[split]] for split in SPLITS}
        about = {"fingerprint": f"arrays of {data.fingerprint}", "classes": data.classes, "captions": captions}
        folders.write_json(draft / "about.json", about)
        folders.write_text_tools(draft, folders.read_tagger(data_folder), data.vocabulary)


class Arrays:
    """Stands in for `Prepared`. Each photo is decoded once, to its central square of `side` pixels."""

    def __init__(self, folder: epath.Path, side: int) -> None:
        about, self.folder, self.side = folders.read_json(folder / "about.json"), folder, side
        self.fingerprint, self.classes, self.captions = about["fingerprint"], about["classes"], about["captions"]
        self.tagger, self.vocabulary = folders.read_tagger(folder), folders.read_vocabulary(folder)
        self.tag = functools.cache(self.tagger.tag)
        with np.load(folder / "photos.npz") as files:
            self.images, self.masks = (
                {s: [self._square(files[f"{s}/{i}/{part}"], resample) for i in range(self.count(s))] for s in SPLITS}
                for part, resample in (("image", Image.Resampling.BILINEAR), ("segmentation", Image.Resampling.NEAREST))
            )

    def count(self, split: str, of: str = "images") -> int:
        return len(self.captions[split]) if of == "images" else sum(map(len, self.captions[split]))

    def _square(self, encoded: np.ndarray, resample: Image.Resampling) -> np.ndarray:
        picture = Image.open(io.BytesIO(encoded.tobytes()))
        left, top = ((length - min(picture.size)) / 2 for length in picture.size)
        box = left, top, picture.width - left, picture.height - top
        return np.asarray(picture.resize((self.side, self.side), resample, box))


@dataclasses.dataclass(frozen=True)
class ArrayPipeline:
    """Stands in for `Pipeline`, on one host, with the same order of examples."""

    data: Arrays
    vocabulary: Vocabulary
    config: Config
    batch_size: int
    max_words: int
    rows: np.ndarray | None = None

    def batches(self, split: str, start: int = 0, stop: int | None = None, augment: bool = True) -> Iterator[Batch]:
        for step in itertools.islice(itertools.count(), start, stop):
            picks = order.picks(self.config.seed, step, self.batch_size, self.data.count(split))
            chances = picks.chance if augment and split == "train" else np.full_like(picks.chance, 0.5)
            examples = (self._example(split, *pick) for pick in zip(picks.example, picks.caption, chances, strict=True))
            yield Batch._make(map(np.stack, zip(*examples, strict=True)))

    def captions(self, split: str, count: int) -> Iterator[tuple[int, str]]:
        picks = order.picks(self.config.seed, 0, count, self.data.count(split))
        for index, turn in zip(picks.example, picks.caption, strict=True):
            yield index, self._caption(split, index, turn)

    def _caption(self, split: str, index: int, turn: int) -> str:
        captions = self.data.captions[split][index]
        return captions[turn % len(captions)]

    def _example(self, split: str, index: int, turn: int, chance: np.ndarray) -> tuple[Any, ...]:
        size = self.config.generator.image_size
        top, left = (chance[:2] * (self.data.side - size + 1)).astype(int)
        direction = -1 if chance[2] < 0.5 and self.config.data.flip else 1
        pair = self.data.images[split][index], self.data.masks[split][index]
        tagged = self.data.tag(self._caption(split, index, turn))
        word_ids = self.vocabulary.read(tagged, self.max_words, self.config.text.pos_filter).word_ids
        return *(x[top : top + size, left : left + size][:, ::direction] for x in pair), word_ids, np.int32(index)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=epath.Path, required=True, help="a folder written by `ttig prepare`")
    parser.add_argument("--out", type=epath.Path, required=True, help="a new folder")
    args = parser.parse_args()
    pack(args.data, args.out)
