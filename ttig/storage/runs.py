"""Reads what `pretrain` and `train` have left in their workdirs."""

import dataclasses
from typing import Literal, NamedTuple

from etils import epath

from ttig import config as configs
from ttig.errors import UserError
from ttig.storage import checkpoints, folders, history, results
from ttig.storage.encoders import Encoders
from ttig.storage.exported import Exported
from ttig.storage.probes import Probe
from ttig.structs import Params

ENCODERS_FOLDER = "encoders"


class Snapshot(NamedTuple):
    step: int
    generator: Params  # The EMA weights and their BatchNorm statistics.


class Recipe(NamedTuple):
    """All that a model is, apart from its generator's weights."""

    config: configs.Config
    classes: list[str]  # Empty if it takes binary masks.
    encoders: Encoders

    def model(self, snapshot: Snapshot) -> Exported:
        encoders = self.encoders
        return Exported(
            config=self.config,
            step=snapshot.step,
            classes=self.classes,
            tagger=encoders.tagger,
            vocabulary=encoders.vocabulary,
            text_encoder=encoders.text_encoder,
            generator=snapshot.generator,
            towers={name: digest for name, digest in encoders.towers.items() if name == encoders.config.text.encoder},
        )


def load_encoders(folder: epath.Path, config: configs.Config) -> Encoders:
    """Opens encoders whose shapes and settings are the config's."""
    encoders = Encoders.load(folder)
    require_settings(folder, encoders.config, config)
    return encoders


def require_settings(folder: epath.Path, theirs: configs.Config, config: configs.Config) -> None:
    if changed := configs.differences(theirs, config, configs.ENCODER_SECTIONS):
        raise UserError(
            f"{folder} was pre-trained with other settings: {'; '.join(changed)}. Use the same config and overrides."
        )


def model_at(workdir: epath.Path, step: int | Literal["best"] | None = None) -> Exported:
    snapshot = generator_at(workdir, step)
    return dataclasses.replace(recipe_at(workdir, snapshot.step).model(snapshot), probe=Probe.of_run(workdir))


def generator_at(workdir: epath.Path, step: int | Literal["best"] | None) -> Snapshot:
    """By default the latest. `results.choosing` says which is "best"."""
    folders.read_metadata(workdir, folders.Kind.RUN)
    if step == "best":
        if not (best := results.best(workdir)):
            raise UserError(f"{workdir} has no best step yet. Score its checkpoints with `ttig evaluate`.")
        return Snapshot(best.step, best.generator)
    if step is not None and step not in checkpoints.steps(workdir):
        for kept in results.kept(workdir):
            if kept.step == step:
                return Snapshot(kept.step, kept.generator)
    step, (ema,) = checkpoints.read_parts(workdir, [["ema"]], step)
    return Snapshot(step, ema)


def recipe_at(workdir: epath.Path, step: int) -> Recipe:
    """With the settings that trained this step."""
    metadata = folders.read_metadata(workdir, folders.Kind.RUN)
    return Recipe(history.config_at(metadata, step), metadata["classes"], Encoders.load(workdir / ENCODERS_FOLDER))
