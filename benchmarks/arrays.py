"""Packs all that training needs into a small folder, for a machine without TensorFlow or a network.

python -m benchmarks.arrays --data DATA --encoders ENCODERS --out DIR
"""

import argparse
import io
import itertools
from collections.abc import Iterator

import jax
import numpy as np
from etils import epath
from PIL import Image, ImageOps

from ttig.config import Config
from ttig.data import order
from ttig.storage import folders, runs
from ttig.storage.encoders import Encoders
from ttig.storage.importers import pretrained
from ttig.structs import Batch, Params
from ttig.training.planning import AbstractStep

_PHOTOS, _BACKBONE = "photos.npz", "backbone.safetensors"


def pack(data_folder: epath.Path, encoders_folder: epath.Path, out: epath.Path, quality: int) -> None:
    """Keeps each training photo's central square, at the size from which the encoders' config crops."""
    from ttig.data.pipeline import Pipeline
    from ttig.data.schema import Example, Prepared

    data, encoders = Prepared.open(data_folder), Encoders.load(encoders_folder)
    config = encoders.config
    pipeline = Pipeline(data, encoders.vocabulary, config, config.train.batch_size, config.train.max_words)
    word_ids, image_ids = pipeline.all_word_ids("train")
    photos, masks = [], []
    for example in map(Example.parse, data.records("train")):
        encoded = io.BytesIO()
        _square(example.image, _side(config), Image.Resampling.LANCZOS).save(encoded, "WEBP", quality=quality)
        photos.append(np.frombuffer(encoded.getvalue(), np.uint8))
        masks.append(np.asarray(_square(example.segmentation, _side(config), Image.Resampling.NEAREST)) > 0)
    with folders.creating(out) as draft:
        encoders.save(draft / runs.ENCODERS_FOLDER)
        folders.write_weights(draft / _BACKBONE, jax.tree.map(np.float16, _used_backbone(config)))
        np.savez_compressed(
            draft / _PHOTOS,
            photos=np.concatenate(photos),
            ends=np.cumsum([len(photo) for photo in photos]),
            masks=np.packbits(masks, axis=-1),
            word_ids=word_ids,
            captions=np.bincount(image_ids),
        )


class Arrays:
    """A packed folder, with its photos decoded."""

    def __init__(self, folder: epath.Path, config: Config) -> None:
        self.encoders = runs.load_encoders(folder / runs.ENCODERS_FOLDER, config)
        self.backbone = jax.tree.map(np.float32, folders.read_weights(folder / _BACKBONE))
        with np.load(folder / _PHOTOS) as stored:
            encoded = np.split(stored["photos"], stored["ends"][:-1])
            self._photos = [np.asarray(Image.open(io.BytesIO(photo.tobytes()))) for photo in encoded]
            self._masks = np.unpackbits(stored["masks"], axis=-1, count=len(self._photos[0]))
            self._word_ids = np.split(stored["word_ids"], np.cumsum(stored["captions"])[:-1])

    def batches(self, config: Config) -> Iterator[Batch]:
        """In the order of `Pipeline`."""
        for step in itertools.count():
            picks = order.picks(config.seed, step, config.train.batch_size, len(self._photos))
            corners = picks.corners(len(self._photos[0]) - config.generator.image_size)
            choices = zip(picks.example, picks.caption, corners, picks.flips & config.data.flip, strict=True)
            examples = [self._example(config.generator.image_size, *choice) for choice in choices]
            yield Batch._make(map(np.stack, zip(*examples, strict=True)))

    def _example(self, size: int, index: int, turn: int, corner: np.ndarray, flip: bool) -> tuple[np.ndarray, ...]:
        photo, captions = self._photos[index], self._word_ids[index]
        (top, left), direction = corner, -1 if flip else 1
        crops = (x[top : top + size, left : left + size][:, ::direction] for x in (photo, self._masks[index]))
        return *crops, captions[turn % len(captions)], np.array(index, np.int32)


def _used_backbone(config: Config) -> Params:
    """Without the layers behind the last map."""
    used = AbstractStep(config).frozen.image_encoder
    whole = pretrained.frozen_backbone(config)
    return {name: {layer: weights[layer] for layer in used[name]} for name, weights in whole.items()}


def _side(config: Config) -> int:
    return round(config.generator.image_size * config.data.zoom)


def _square(encoded: bytes, side: int, resample: Image.Resampling) -> Image.Image:
    return ImageOps.fit(Image.open(io.BytesIO(encoded)), (side, side), resample)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=epath.Path, required=True, help="a folder written by `ttig prepare`")
    parser.add_argument("--encoders", type=epath.Path, required=True, help="a folder written by `ttig pretrain`")
    parser.add_argument("--out", type=epath.Path, required=True, help="a new folder")
    parser.add_argument("--quality", type=int, default=85, help="of the photos as WebP, up to 100 (default: 85)")
    args = parser.parse_args()
    pack(args.data, args.encoders, args.out, args.quality)
