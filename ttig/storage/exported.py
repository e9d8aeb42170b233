"""The exported model: all that sampling needs, as JSON and safetensors."""

import dataclasses
import json
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from etils import epath

from ttig import config as configs
from ttig.errors import UserError
from ttig.storage import files, folders, probes
from ttig.structs import Params
from ttig.text.tagging import Tagger
from ttig.text.vocabulary import Vocabulary

_TEXT_ENCODER, _GENERATOR = "text_encoder.safetensors", "generator.safetensors"
_ESSENTIAL = (folders.TAGGER, folders.VOCABULARY, _TEXT_ENCODER, _GENERATOR)
CARD = "README.md"
ALL_FILES = (*_ESSENTIAL, probes.FILE, CARD, folders.METADATA)  # The last marks a model as complete.


def files_named_by(metadata: Mapping[str, Any]) -> tuple[str, ...]:
    """Those that the model needs beside its metadata."""
    return _files(with_probe=probes.FILE in metadata.get("checksums", ()))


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
    probe: probes.Probe | None = None

    @classmethod
    def load(cls, folder: epath.Path) -> "Exported":
        metadata = folders.read_metadata(folder, folders.Kind.MODEL)
        with folders.reading(folder / folders.METADATA):
            about = {key: metadata[key] for key in ("step", "classes", "config")}
            if "towers" in metadata:  # From format 4 on.
                about["towers"] = metadata["towers"]
            contents = {name: folders.read_bytes(folder / name) for name in files_named_by(metadata)}
            if metadata["format_version"] >= 3:
                _require_unchanged(folder, _checksums(about, contents), metadata["checksums"])
            config = configs.from_dict(about["config"])

        def parsed[Result](name: str, parse: Callable[[bytes], Result]) -> Result:
            with folders.reading(folder / name):
                return parse(contents[name])

        return cls(
            config=config,
            step=about["step"],
            classes=about["classes"],
            tagger=parsed(folders.TAGGER, folders.parse_tagger),
            vocabulary=parsed(folders.VOCABULARY, folders.parse_vocabulary),
            text_encoder=parsed(_TEXT_ENCODER, _in_full_precision),
            generator=parsed(_GENERATOR, _in_full_precision),
            towers=about.get("towers", {}),
            probe=parsed(probes.FILE, probes.Probe.parse) if probes.FILE in contents else None,
        )

    def save(self, folder: epath.Path, card: str = "") -> None:
        """Creates a new folder, all at once."""
        with folders.creating(folder) as draft:
            folders.write_text_tools(draft, self.tagger, self.vocabulary)
            folders.write_weights(draft / _TEXT_ENCODER, self.text_encoder)
            folders.write_weights(draft / _GENERATOR, self.generator)
            if self.probe:
                self.probe.save(draft)
            if card:
                files.write(draft / CARD, card.encode())
            about = {"step": self.step, "classes": self.classes, "config": self.settings, "towers": self.towers}
            names = _files(with_probe=self.probe is not None)
            checksums = _checksums(about, {name: (draft / name).read_bytes() for name in names})
            folders.write_metadata(draft, folders.Kind.MODEL, **about, checksums=checksums)

    @property
    def settings(self) -> dict[str, Any]:
        """The config without `pretrained`. Models get shared, and those may be the trainer's private paths."""
        return {key: value for key, value in self.config.to_dict().items() if key != "pretrained"}


def _files(with_probe: bool) -> tuple[str, ...]:
    return (*_ESSENTIAL, probes.FILE) if with_probe else _ESSENTIAL


def _in_full_precision(content: bytes) -> Params:
    """Weights may be stored in half."""
    return jax.tree.map(np.float32, folders.parse_weights(content))


def _checksums(about: dict[str, Any], contents: Mapping[str, bytes]) -> dict[str, int]:
    """CRC-32s of what the metadata says about the files, and of each file."""
    described = {folders.METADATA: json.dumps(about, sort_keys=True).encode(), **contents}
    return {name: zlib.crc32(content) for name, content in described.items()}


def _require_unchanged(folder: epath.Path, found: dict[str, int], written: dict[str, int]) -> None:
    for name, checksum in found.items():
        if checksum != written[name]:
            raise UserError(
                f"{folder / name} is damaged, edited or from another model: its checksum has changed since the "
                "export. Copy or export the model again."
            )
