"""Fine-tuning: a new run that starts from another's weights, with fresh optimisers and at step 0."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from etils import epath

from ttig import config as configs
from ttig.errors import UserError
from ttig.storage import checkpoints, files, folders, runs
from ttig.storage.encoders import Encoders
from ttig.storage.exported import Exported
from ttig.structs import Params
from ttig.training.state import GanState, PretrainState

_PARENT_FOLDER = "parent"  # In the workdir of `pretrain`.


class Lineage(NamedTuple):
    """What a run started from, if anything."""

    name: str | None
    weights: str | None  # A hash, by which a renamed parent is known.


def parent_encoders(parent: epath.Path, config: configs.Config) -> Encoders:
    """From the folder of encoders, of a run or of a model. A model has no image encoder."""
    kind = folders.kind_of(parent)
    if kind != folders.Kind.MODEL:
        return runs.load_encoders(parent / runs.ENCODERS_FOLDER if kind == folders.Kind.RUN else parent, config)
    model = Exported.load(parent)
    runs.require_settings(parent, model.config, config)
    return Encoders(model.config, model.tagger, model.vocabulary, model.text_encoder, {}, 0, 0.0, [], model.towers)


def encoders_to_fine_tune(parent: epath.Path | None, workdir: epath.Path, config: configs.Config) -> Encoders | None:
    """Pre-training keeps a copy of them, and so resumes without its parent."""
    has_copy = folders.is_ours(workdir / _PARENT_FOLDER)
    if parent and (parent.exists() or not has_copy):
        return parent_encoders(parent, config)
    return Encoders.load(workdir / _PARENT_FOLDER) if has_copy else None


def keep_copy(parent: Encoders, workdir: epath.Path) -> None:
    parent.save(workdir / _PARENT_FOLDER)


def start_encoders(parent: Encoders, state: PretrainState) -> PretrainState:
    """Where embeddings are learnt, old words keep theirs, and new ones their random start."""
    text = {name: parent.text_encoder[name] for name in state.text_encoder.params}
    if "embedding" in text:
        old = text["embedding"]["embedding"]
        new = np.asarray(state.text_encoder.params["embedding"]["embedding"])[len(old) :]
        text["embedding"] = {"embedding": np.concatenate([old, new])}
    image = {name: parent.image_encoder.get(name, fresh) for name, fresh in state.image_encoder.params.items()}
    return state._replace(
        text_encoder=state.text_encoder._replace(params=text),
        image_encoder=state.image_encoder._replace(params=image),
    )


def has_started(run: epath.Path) -> bool:
    """From its first checkpoint on, a run no longer needs its parent."""
    return folders.kind_of(run) == folders.Kind.RUN and bool(checkpoints.steps(run))


def lineage(parent: epath.Path | None, workdir: epath.Path, config: configs.Config, encoders: Encoders) -> Lineage:
    """What the run in `workdir` is to record, given --init-from. It cannot resume if it has recorded another name."""
    recorded = None
    if has_started(workdir):
        metadata = _metadata(workdir)
        recorded = Lineage(metadata["fingerprints"]["init-from"], metadata.get("parent_weights"))
        if not parent or parent.name == recorded.name or (recorded.name and not parent.exists()):
            return recorded
    if not parent:
        return Lineage(None, None)
    _check_parent(parent, workdir, config, encoders)
    weights = folders.digest(_weights(parent)[0])
    return recorded if recorded and recorded.weights == weights else Lineage(parent.name, weights)


def _check_parent(parent: epath.Path, workdir: epath.Path, config: configs.Config, encoders: Encoders) -> None:
    """`parent` is a run or a model."""
    if files.absolute(parent) == files.absolute(workdir):
        raise UserError(
            "--init-from and --workdir are one folder. Name a new --workdir, or drop --init-from to resume."
        )
    require_same_networks(parent, config)
    theirs = parent_encoders(parent, config)
    read_alike = folders.digest(theirs.text_encoder) == folders.digest(encoders.text_encoder)
    if not read_alike and theirs.fingerprint() not in encoders.ancestors:
        raise UserError(
            f"{parent} was trained with unrelated encoders, so it would misread every word. "
            f"First run `ttig pretrain --init-from {parent}`, and pass the result as --encoders."
        )


def require_same_networks(parent: epath.Path, config: configs.Config) -> None:
    old = configs.from_dict(_metadata(parent)["config"])
    old.generator.class_labels |= config.generator.class_labels  # A binary model may go on to learn classes.
    if changed := configs.differences(old, config, configs.GAN_SECTIONS):
        raise UserError(f"{parent} has other networks: {'; '.join(changed)}. Use the same config and overrides.")


def start_gan(parent: epath.Path, classes: Sequence[str], state: GanState) -> GanState:
    """Starts from a run's latest checkpoint, or from a model, which has no discriminators. Classes match by name."""
    generator, discriminators = _weights(parent)
    old_classes = _metadata(parent)["classes"]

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
        discriminators=state.discriminators._replace(params=discriminators or state.discriminators.params),
        ema=state.ema | {"params": generator},
    )


def _weights(parent: epath.Path) -> tuple[Params, Params | None]:
    """The generator's, and the discriminators'."""
    if folders.kind_of(parent) == folders.Kind.MODEL:
        return Exported.load(parent).generator["params"], None
    paths = [["generator", "params"], ["discriminators", "params"]]
    _, (generator, discriminators) = checkpoints.read_parts(parent, paths)
    return generator, discriminators


def _metadata(parent: epath.Path) -> dict[str, Any]:
    is_model = folders.kind_of(parent) == folders.Kind.MODEL
    return folders.read_metadata(parent, folders.Kind.MODEL if is_model else folders.Kind.RUN)
