"""The exported model: all that sampling needs, as JSON and safetensors."""

import dataclasses

from etils import epath

from ttig import config as configs
from ttig.storage import folders
from ttig.structs import Params
from ttig.text.tagging import Tagger
from ttig.text.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Exported:
    config: configs.Config
    step: int
    classes: list[str]  # The names of ids 1, 2, ... Empty if the model takes binary masks.
    tagger: Tagger
    vocabulary: Vocabulary
    text_encoder: Params
    generator: Params  # The EMA weights and their BatchNorm statistics.

    @classmethod
    def load(cls, folder: epath.Path) -> "Exported":
        manifest = folders.read_manifest(folder, folders.Kind.MODEL)
        return cls(
            config=configs.from_dict(manifest["config"]),
            step=manifest["step"],
            classes=manifest["classes"],
            tagger=folders.read_tagger(folder),
            vocabulary=folders.read_vocabulary(folder),
            text_encoder=folders.read_weights(folder / "text_encoder.safetensors"),
            generator=folders.read_weights(folder / "generator.safetensors"),
        )

    def save(self, folder: epath.Path) -> None:
        """Creates a new folder, all at once."""
        with folders.creating(folder) as draft:
            self.write(draft)

    def write(self, folder: epath.Path) -> None:
        config = self.config.to_dict()
        del config["pretrained"]  # Models get shared, and these may be the trainer's private paths.
        folders.write_text_tools(folder, self.tagger, self.vocabulary)
        folders.write_weights(folder / "text_encoder.safetensors", self.text_encoder)
        folders.write_weights(folder / "generator.safetensors", self.generator)
        folders.write_manifest(folder, folders.Kind.MODEL, step=self.step, classes=self.classes, config=config)
