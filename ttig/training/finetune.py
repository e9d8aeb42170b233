"""Fine-tuning: a new run that starts from another's weights, with fresh optimisers and at step 0."""

from collections.abc import Sequence

import jax
import numpy as np
from etils import epath

from ttig import config as configs
from ttig.errors import UserError
from ttig.storage import buckets, checkpoints, folders, runs
from ttig.storage.encoders import Encoders
from ttig.structs import Params
from ttig.training.state import GanState, PretrainState


def start_encoders(parent: Encoders, state: PretrainState) -> PretrainState:
    """Old words keep their embeddings, and new ones their random start."""
    old = parent.text_encoder["embedding"]["embedding"]
    new = np.asarray(state.text_encoder.params["embedding"]["embedding"])[len(old) :]
    text = parent.text_encoder | {"embedding": {"embedding": np.concatenate([old, new])}}
    return state._replace(
        text_encoder=state.text_encoder._replace(params=text),
        image_encoder=state.image_encoder._replace(params=parent.image_encoder),
    )


def check_parent_run(parent: epath.Path, workdir: epath.Path, config: configs.Config, encoders: Encoders) -> None:
    if buckets.absolute(parent) == buckets.absolute(workdir):
        raise UserError(
            "--init-from and --workdir are one folder. Name a new --workdir, or drop --init-from to resume."
        )
    manifest = folders.read_manifest(parent, folders.Kind.RUN)
    old = configs.from_dict(manifest["config"])
    old.generator.class_labels |= config.generator.class_labels  # A binary model may go on to learn classes.
    if changed := configs.differences(old, config, configs.GAN_SECTIONS):
        raise UserError(f"{parent} has other networks: {'; '.join(changed)}. Use the same config and overrides.")
    if manifest["fingerprints"]["encoders"] not in (*encoders.ancestors, encoders.fingerprint()):
        raise UserError(
            f"{parent} was trained with unrelated encoders, so it would misread every word. "
            f"First run `ttig pretrain --init-from {parent / runs.ENCODERS_FOLDER}`, and pass the result as --encoders."
        )


def start_gan(parent: epath.Path, classes: Sequence[str], state: GanState) -> GanState:
    """Starts from the parent's latest checkpoint. Classes are matched by name."""
    paths = [["generator", "params"], ["discriminators", "params"]]
    _, (generator, discriminators) = checkpoints.read_parts(parent, paths)
    old_classes = folders.read_manifest(parent, folders.Kind.RUN)["classes"]

    def inherit(path: jax.tree_util.KeyPath, old: np.ndarray, fresh: Params) -> np.ndarray:
        if not classes or not jax.tree_util.keystr(path, simple=True, separator="/").endswith("mask_encoder/kernel"):
            return old
        if not old_classes:  # Each class starts as the binary mask's "object".
            return old.repeat(len(classes), axis=2)
        kernel = np.array(fresh)  # New classes start at random.
        for channel, name in enumerate(classes):
            if name in old_classes:
                kernel[:, :, channel] = old[:, :, old_classes.index(name)]
        return kernel

    generator = jax.tree.map_with_path(inherit, generator, state.generator.params)
    return state._replace(
        generator=state.generator._replace(params=generator),
        discriminators=state.discriminators._replace(params=discriminators),
        ema=state.ema | {"params": generator},
    )
