"""Which versions of each example the discriminators are shown. Each sees all of its views in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ttig import ops
from ttig.losses import patch, structure
from ttig.losses.base import Verdicts
from ttig.models.discriminator import Discriminator
from ttig.models.feature_heads import FeatureHeads

type Stages = Sequence[Float[Array, "B _ _ _"]]


class Wanted(NamedTuple):
    """The views to show beside the generated images. Each costs a share of the pass."""

    real: bool
    composites: bool
    crops: bool = False  # Only for a stage's own discriminator.
    mismatched: bool = False  # Only for the feature heads. The others get it with "real", for next to nothing.


class StageInputs(NamedTuple):
    """Images and masks at every stage's size."""

    real: Stages
    fake: Stages
    objects: Stages
    sentence: Float[Array, "B D"]
    crop_key: PRNGKeyArray


class HeadInputs(NamedTuple):
    """One version of each example, as the feature heads get it."""

    maps: Sequence[Float[Array, "B _ _ _"]]
    objects: Float[Array, "B H W 1"]
    condition: Float[Array, "B _"]


def stage_verdicts(discriminator: Discriminator, level: int, inputs: StageInputs, wanted: Wanted) -> Verdicts:
    """`discriminator` is bound to its weights, and `level` counts the stages from 0."""
    masked = {"real": _with_mask(inputs.real, inputs.objects), "fake": _with_mask(inputs.fake, inputs.objects)}
    sides = ["real", "fake"] if wanted.real else ["fake"]
    views = {side: masked[side][level] for side in sides}
    if wanted.crops:
        for side in sides:
            views |= _crops(side, masked[side], level, inputs.crop_key)
    if wanted.composites:
        views |= structure.composites(masked["real"][level], masked["fake"][level], inputs.objects[level])._asdict()

    seen = discriminator.encode(views)
    verdicts = Verdicts(unconditional={}, conditional={}, regions={}, objects=inputs.objects[level])
    for side in sides:
        verdicts.unconditional[side] = discriminator.unconditional(seen[side])
        verdicts.conditional[side] = discriminator.conditional(seen[side], inputs.sentence)
        verdicts.regions[side] = discriminator.regions(seen[side])
    if wanted.real:
        other_sentence = ops.of_the_example_before(inputs.sentence)
        verdicts.conditional["mismatched"] = discriminator.conditional(seen["real"], other_sentence)
    for view in views:
        if view not in sides:
            verdicts.unconditional[view] = discriminator.unconditional(seen[view])
    return verdicts


def head_logits(
    heads: FeatureHeads, real: HeadInputs, fake: HeadInputs, wanted: Wanted
) -> dict[str, list[Float[Array, " _"]]]:
    """For each view, each head's logits, flattened. `heads` is bound to its weights."""
    views = {"real": real, "fake": fake} if wanted.real else {"fake": fake}
    if wanted.mismatched:
        views["other_mask"] = real._replace(objects=ops.of_the_example_before(real.objects))
        views["other_text"] = real._replace(condition=ops.of_the_example_before(real.condition))
    if wanted.composites:
        views |= _mixed_maps(real, fake)
    stacked = jax.tree.map(lambda *versions: jnp.stack(versions, axis=1), *views.values())
    logits = heads(*stacked)
    return {view: [x[:, index].ravel() for x in logits] for index, view in enumerate(views)}


def _with_mask(images: Stages, objects: Stages) -> Stages:
    """The mask becomes a fourth channel."""
    return [jnp.concatenate(pair, axis=-1) for pair in zip(images, objects, strict=True)]


def _crops(side: str, stages: Stages, level: int, key: PRNGKeyArray) -> dict[str, Array]:
    """A crop of each finer stage, at this level's size."""
    keys = jax.random.split(key, (len(stages), len(stages)))
    size = stages[level].shape[1]
    return {
        f"{side}_crop{finer}": patch.random_crops(keys[level, finer], stages[finer], size)
        for finer in range(level + 1, len(stages))
    }


def _mixed_maps(real: HeadInputs, fake: HeadInputs) -> dict[str, HeadInputs]:
    """The structure loss's two mixtures, made of maps. Mixing the images would take two more passes of the backbone."""
    mixed = [
        structure.composites(real_map, fake_map, ops.resize(real.objects, real_map.shape[1]).astype(real_map.dtype))
        for real_map, fake_map in zip(real.maps, fake.maps, strict=True)
    ]
    return {
        "fake_objects": real._replace(maps=tuple(pair.fake_objects for pair in mixed)),
        "fake_background": real._replace(maps=tuple(pair.fake_background for pair in mixed)),
    }
