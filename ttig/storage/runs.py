"""The workdirs of `pretrain` and `train`: starting one, resuming it, and reading its model."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from etils import epath

from ttig import config as configs
from ttig.errors import UserError
from ttig.storage import checkpoints, folders
from ttig.storage.encoders import Encoders
from ttig.storage.exported import Exported

ENCODERS_FOLDER = "encoders"

# The top-level settings on which the encoders' weights depend, and those on which the GAN's depend too.
_ENCODER_SECTIONS = ("text", "image_encoder")
GAN_SECTIONS = ("generator", "discriminator")
_FIXED_SECTIONS = {
    folders.Kind.ENCODERS: ("seed", *_ENCODER_SECTIONS),
    folders.Kind.RUN: ("seed", *_ENCODER_SECTIONS, *GAN_SECTIONS),
}


def open_workdir(
    workdir: epath.Path,
    kind: folders.Kind,
    config: configs.Config,
    data: epath.Path,
    fingerprints: Mapping[str, str | None],
    furnish: Callable[[epath.Path], None],
    **details: Any,
) -> None:
    """Creates the workdir with the files that `furnish` writes, or checks that it can be resumed.

    `fingerprints` identify the folders that the run reads, by flag. `details` go into the manifest.
    """
    manifest = {"config": config.to_dict(), "data": os.fspath(data.resolve()), "fingerprints": fingerprints, **details}
    if not folders.is_ours(workdir):
        with folders.creating(workdir) as draft:
            furnish(draft)
            folders.write_manifest(draft, kind, **manifest)
        return
    before = folders.read_manifest(workdir, kind)
    old_config = configs.from_dict(before["config"])
    conflicts = configs.differences(old_config, config, _FIXED_SECTIONS[kind])
    conflicts += [
        f"--{name} is not what it was"
        for name in fingerprints
        if before["fingerprints"].get(name) != fingerprints[name]
    ]
    if conflicts:
        raise UserError(f"Cannot resume {workdir}: {'; '.join(conflicts)}. Undo that, or name a new --workdir.")
    folders.write_manifest(workdir, kind, **manifest)
    for change in configs.differences(old_config, config, list(config)):
        print(f"{kind}: {change}.")


def load_encoders(folder: epath.Path, config: configs.Config) -> Encoders:
    """Opens encoders whose shapes and settings are the config's."""
    encoders = Encoders.load(folder)
    if changed := configs.differences(encoders.config, config, _ENCODER_SECTIONS):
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
