"""Reads what `pretrain` and `train` have left in their workdirs."""

from typing import Literal, NamedTuple

from etils import epath

from ttig import config as configs
from ttig.errors import UserError
from ttig.storage import checkpoints, folders, history, results
from ttig.storage.encoders import Encoders
from ttig.storage.exported import Exported
from ttig.structs import Params

ENCODERS_FOLDER = "encoders"


class Snapshot(NamedTuple):
    step: int
    generator: Params  # The EMA weights and their BatchNorm statistics.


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
    return model_of(workdir, generator_at(workdir, step))


def generator_at(workdir: epath.Path, step: int | Literal["best"] | None) -> Snapshot:
    """By default the latest. "best" is the best under the protocol that was used last."""
    folders.read_manifest(workdir, folders.Kind.RUN)
    if step is not None and step not in checkpoints.steps(workdir):
        for kept in results.kept(workdir):
            if step in ("best", kept.step):
                return Snapshot(kept.step, kept.generator)
    if step == "best":
        raise UserError(f"{workdir} has no best step yet. Score its checkpoints with `ttig evaluate`.")
    step, (ema,) = checkpoints.read_parts(workdir, [["ema"]], step)
    return Snapshot(step, ema)


def model_of(workdir: epath.Path, snapshot: Snapshot) -> Exported:
    manifest = folders.read_manifest(workdir, folders.Kind.RUN)
    encoders = Encoders.load(workdir / ENCODERS_FOLDER)
    return model_from(history.config_at(manifest, snapshot.step), manifest["classes"], encoders, snapshot)


def model_from(config: configs.Config, classes: list[str], encoders: Encoders, snapshot: Snapshot) -> Exported:
    return Exported(
        config=config,
        step=snapshot.step,
        classes=classes,
        tagger=encoders.tagger,
        vocabulary=encoders.vocabulary,
        text_encoder=encoders.text_encoder,
        generator=snapshot.generator,
        towers={name: digest for name, digest in encoders.towers.items() if name == encoders.config.text.encoder},
    )
