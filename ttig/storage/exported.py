"""The exported model: all that sampling needs, as JSON and safetensors."""

import dataclasses
import json
import zlib
from typing import Any

import jax
import numpy as np
from etils import epath

from ttig import config as configs
from ttig.errors import UserError
from ttig.storage import files, folders
from ttig.structs import Params
from ttig.text.tagging import Tagger
from ttig.text.vocabulary import Vocabulary

_TEXT_ENCODER, _GENERATOR = "text_encoder.safetensors", "generator.safetensors"
FILES = (folders.TAGGER, folders.VOCABULARY, _TEXT_ENCODER, _GENERATOR)  # Beside the manifest.
CARD = "README.md"
ALL_FILES = (*FILES, CARD, folders.MANIFEST)  # The manifest comes last, as it marks a model as complete.


@dataclasses.dataclass(frozen=True)
class Exported:
    config: configs.Config
    step: int
    classes: list[str]  # The names of ids 1, 2, ... Empty if the model takes binary masks.
    tagger: Tagger
    vocabulary: Vocabulary
    text_encoder: Params
    generator: Params  # The EMA weights and their BatchNorm statistics.
    towers: dict[str, str] = dataclasses.field(default_factory=dict)  # Hashes of the networks that it downloads.

    @classmethod
    def load(cls, folder: epath.Path) -> "Exported":
        manifest = folders.read_manifest(folder, folders.Kind.MODEL)
        with folders.reading(folder / folders.MANIFEST):
            about = {key: manifest[key] for key in ("step", "classes", "config")}
            if "towers" in manifest:  # From format 4 on.
                about["towers"] = manifest["towers"]
            if manifest["format_version"] >= 3:
                _require_unchanged(folder, about, manifest["checksums"])
            config = configs.from_dict(about["config"])
        return cls(
            config=config,
            step=about["step"],
            classes=about["classes"],
            tagger=folders.read_tagger(folder),
            vocabulary=folders.read_vocabulary(folder),
            text_encoder=folders.read_weights(folder / _TEXT_ENCODER),
            generator=jax.tree.map(np.float32, folders.read_weights(folder / _GENERATOR)),  # It may be stored halved.
            towers=about.get("towers", {}),
        )

    def save(self, folder: epath.Path, card: str = "") -> None:
        """Creates a new folder, all at once."""
        with folders.creating(folder) as draft:
            folders.write_text_tools(draft, self.tagger, self.vocabulary)
            folders.write_weights(draft / _TEXT_ENCODER, self.text_encoder)
            folders.write_weights(draft / _GENERATOR, self.generator)
            if card:
                files.write(draft / CARD, card.encode())
            about = {"step": self.step, "classes": self.classes, "config": self.settings, "towers": self.towers}
            folders.write_manifest(draft, folders.Kind.MODEL, **about, checksums=_checksums(draft, about))

    @property
    def settings(self) -> dict[str, Any]:
        """The config without `pretrained`. Models get shared, and those may be the trainer's private paths."""
        return {key: value for key, value in self.config.to_dict().items() if key != "pretrained"}


def _checksums(folder: epath.Path, about: dict[str, Any]) -> dict[str, int]:
    """CRC-32s of the files, and of what the manifest says about them."""
    sums = {folders.MANIFEST: zlib.crc32(json.dumps(about, sort_keys=True).encode())}
    for name in FILES:
        with folders.reading(folder / name):
            sums[name] = zlib.crc32((folder / name).read_bytes())
    return sums


def _require_unchanged(folder: epath.Path, about: dict[str, Any], written: dict[str, int]) -> None:
    for name, checksum in _checksums(folder, about).items():
        if checksum != written[name]:
            raise UserError(
                f"{folder / name} is damaged, edited or from another model: its checksum has changed since the "
                "export. Copy or export the model again."
            )
