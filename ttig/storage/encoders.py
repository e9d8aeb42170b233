"""The pre-trained DAMSM encoders: the best that `pretrain` has seen, and the copy inside each run."""

import dataclasses

from etils import epath

from ttig import config as configs
from ttig.errors import UserError
from ttig.storage import folders, history
from ttig.structs import Params
from ttig.text.tagging import Tagger
from ttig.text.vocabulary import Vocabulary

# The step and score share one file with the weights, so that a crash cannot leave them out of step.
WEIGHTS = "encoders.safetensors"


@dataclasses.dataclass(frozen=True)
class Encoders:
    config: configs.Config
    tagger: Tagger
    vocabulary: Vocabulary
    text_encoder: Params
    image_encoder: Params  # Without its backbone, if that is frozen.
    step: int
    retrieval: float
    ancestors: list[str]  # The fingerprints of the encoders that these were fine-tuned from.
    towers: dict[str, str] = dataclasses.field(default_factory=dict)  # Hashes of the frozen networks, by name.

    @classmethod
    def load(cls, folder: epath.Path) -> "Encoders":
        metadata = folders.read_metadata(folder, folders.Kind.ENCODERS)
        if not (folder / WEIGHTS).exists():
            raise UserError(f"{folder} has no {WEIGHTS} yet. Let `ttig pretrain` reach its first checkpoint.")
        stored = folders.read_weights(folder / WEIGHTS)
        return cls(
            config=history.config_at(metadata, int(stored["step"])),
            tagger=folders.read_tagger(folder),
            vocabulary=folders.read_vocabulary(folder),
            text_encoder=stored["text_encoder"],
            image_encoder=stored.get("image_encoder", {}),
            step=int(stored["step"]),
            retrieval=float(stored["retrieval"]),
            ancestors=metadata["ancestors"],
            towers=metadata.get("towers", {}),
        )

    def save(self, folder: epath.Path) -> None:
        """Writes a folder of their own."""
        folder.mkdir()
        about = {"config": self.config.to_dict(), "ancestors": self.ancestors, "towers": self.towers}
        folders.write_metadata(folder, folders.Kind.ENCODERS, **about)
        folders.write_text_tools(folder, self.tagger, self.vocabulary)
        write_weights(folder, self.text_encoder, self.image_encoder, self.step, self.retrieval)

    def fingerprint(self) -> str:
        digest = folders.digest(" ".join(self.vocabulary.words), self.text_encoder, self.image_encoder)
        return f"{len(self.vocabulary.words):,} words, step {self.step:,}, hash {digest}"


def write_weights(folder: epath.Path, text_encoder: Params, image_encoder: Params, step: int, retrieval: float) -> None:
    stored = {"text_encoder": text_encoder, "image_encoder": image_encoder, "step": step, "retrieval": retrieval}
    folders.write_weights(folder / WEIGHTS, stored)


def towers_of(folder: epath.Path) -> dict[str, str]:
    """The hashes of the frozen networks with which pre-training in this folder began, if it has."""
    return folders.read_metadata(folder, folders.Kind.ENCODERS).get("towers", {}) if folders.is_ours(folder) else {}


def best_retrieval(folder: epath.Path) -> float | None:
    """The score of the stored weights, if there are any."""
    return float(folders.read_weights(folder / WEIGHTS)["retrieval"]) if (folder / WEIGHTS).exists() else None
