"""Reads what `pretrain` and `train` have left in their workdirs."""

from etils import epath

from ttig import config as configs
from ttig.errors import UserError
from ttig.storage import checkpoints, folders
from ttig.storage.encoders import Encoders
from ttig.storage.exported import Exported

ENCODERS_FOLDER = "encoders"


def load_encoders(folder: epath.Path, config: configs.Config) -> Encoders:
    """Opens encoders whose shapes and settings are the config's."""
    encoders = Encoders.load(folder)
    if changed := configs.differences(encoders.config, config, configs.ENCODER_SECTIONS):
        raise UserError(
            f"{folder} was pre-trained with other settings: {'; '.join(changed)}. Use the same config and overrides."
        )
    return encoders


def model_at(workdir: epath.Path, step: int | None = None) -> Exported:
    """The model at a checkpoint, by default the latest."""
    manifest = folders.read_manifest(workdir, folders.Kind.RUN)
    step, (ema,) = checkpoints.read_parts(workdir, [["ema"]], step)
    encoders = Encoders.load(workdir / ENCODERS_FOLDER)
    return Exported(
        config=configs.from_dict(manifest["config"]),
        step=step,
        classes=manifest["classes"],
        tagger=encoders.tagger,
        vocabulary=encoders.vocabulary,
        text_encoder=encoders.text_encoder,
        generator=ema,
    )
