"""The prepared data set on disk: a TFDS folder of ArrayRecord files, which allow random access."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordWriter
from etils import epath

from ttig.data.source import TEST
from ttig.errors import UserError
from ttig.storage import buckets, folders
from ttig.text.tagging import Tagged
from ttig.text.vocabulary import Vocabulary

tf.config.set_visible_devices([], "GPU")  # TensorFlow would take the memory that JAX needs.
tf.config.set_visible_devices([], "TPU")

FEATURES = tfds.features.FeaturesDict(
    {
        "name": tfds.features.Text(),
        "height": np.int64,
        "width": np.int64,
        "image": tfds.features.Image(shape=(None, None, 3)),
        "segmentation": tfds.features.Image(shape=(None, None, 1), encoding_format="png"),
        "captions": tfds.features.Sequence(
            {
                "text": tfds.features.Text(),
                "tokens": tfds.features.Text(doc="The caption's words, separated by spaces."),
                "keep": tfds.features.Text(doc="For each word, 1 if the part-of-speech filter keeps it, or 0."),
            }
        ),
    }
)
REPORT = "report.json"


class Example(NamedTuple):
    name: str
    height: int
    width: int
    image: bytes  # JPEG or PNG.
    segmentation: bytes  # PNG.
    captions: Sequence[tuple[str, Tagged]]

    def caption(self, turn: int) -> tuple[str, Tagged]:
        return self.captions[turn % len(self.captions)]

    def serialize(self) -> bytes:
        captions = [
            {"text": text, "tokens": " ".join(tokens), "keep": "".join("01"[kept] for kept in keep)}
            for text, (tokens, keep) in self.captions
        ]
        return FEATURES.serialize_example(self._asdict() | {"captions": captions})

    @classmethod
    def parse(cls, serialized: bytes) -> "Example":
        """Leaves the images encoded. TFDS's own parser would take longer than decoding them."""
        fields = tf.train.Example.FromString(serialized).features.feature
        texts, tokens, keep = (
            [value.decode() for value in fields[f"captions/{key}"].bytes_list.value]
            for key in ("text", "tokens", "keep")
        )
        tagged = [
            Tagged(words.split(" "), [flag == "1" for flag in flags]) for words, flags in zip(tokens, keep, strict=True)
        ]
        name, image, segmentation = (fields[key].bytes_list.value[0] for key in ("name", "image", "segmentation"))
        height, width = (fields[key].int64_list.value[0] for key in ("height", "width"))
        return cls(name.decode(), height, width, image, segmentation, list(zip(texts, tagged, strict=True)))


def open_writer(folder: epath.Path, split: str) -> ArrayRecordWriter:
    """Opens a split's one file. TFDS's own builder would first gather the examples in memory."""
    path = _template(folder, split).sharded_filepath(shard_index=0, num_shards=1)
    return ArrayRecordWriter(os.fspath(path), "group_size:1,uncompressed")


def write_tfds_metadata(folder: epath.Path, lengths: Mapping[str, int]) -> None:
    splits = []
    for split, length in lengths.items():
        template = _template(folder, split)
        # epath's stat fails for an owner with no name, as under `docker run --user`. The folder is always local.
        size = os.path.getsize(template.sharded_filepath(shard_index=0, num_shards=1))
        splits.append(tfds.core.SplitInfo(split, [length], size, template))
    tfds.folder_dataset.write_metadata(
        data_dir=folder, features=FEATURES, split_infos=splits, version="1.0.0", check_data=False
    )


def _template(folder: epath.Path, split: str) -> tfds.core.ShardedFileTemplate:
    return tfds.core.ShardedFileTemplate(folder, dataset_name="ttig", split=split, filetype_suffix="array_record")


@dataclasses.dataclass(frozen=True)
class Prepared:
    """A folder written by `ttig prepare`."""

    folder: epath.Path
    fingerprint: str  # Of the contents, so that a moved data set is still the same one.
    classes: Sequence[str]
    vocabulary: Vocabulary
    report: dict[str, Any]
    test_fingerprint: str  # The other leaves the test split out.

    @classmethod
    def open(cls, folder: epath.Path) -> "Prepared":
        metadata = folders.read_metadata(folder, folders.Kind.DATA)
        vocabulary, report = folders.read_vocabulary(folder), folders.read_json(folder / REPORT)
        photos, words = report["splits"]["train"]["images"], len(vocabulary.words)
        fingerprint = f"{photos:,} training photos, {words:,} words, hash {metadata['fingerprint'][:16]}"
        return cls(
            folder, fingerprint, metadata["classes"], vocabulary, report, metadata.get("test_fingerprint", "")[:16]
        )

    def count(self, split: str, of: str = "images") -> int:
        return self.report["splits"][split][of]

    def require_split(self, split: str) -> None:
        if split not in ("val", TEST):
            raise UserError(f"--split is {split!r}. It must be val or {TEST}.")
        if not self.report["splits"].get(split, {}).get("images"):
            raise UserError(
                f"{self.folder} has no {split} split. Mark photos as {split} in the source, prepare it again, "
                "and name the result with --data."
            )

    def name_of_split(self, split: str) -> str:
        """With `fingerprint`, it tells any two sets of held-out photos apart."""
        return f"{TEST}, hash {self.test_fingerprint}" if split == TEST else split

    def records(self, split: str) -> Any:
        """The split's serialised examples, by index. Random reads from a bucket would each take a round trip."""
        return tfds.builder_from_directory(buckets.local_copy(self.folder, self.fingerprint)).as_data_source(
            split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
        )
