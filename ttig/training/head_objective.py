"""What the heads on the frozen image encoder's maps see, and which losses follow."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ttig import ops
from ttig.config import Config
from ttig.losses import adversarial, hinge, mismatch, structure
from ttig.models.feature_heads import FeatureHeads
from ttig.structs import Params, Scalar

FEATURE_HEADS = "feature_heads"  # Their key among the discriminators' weights, and their loss's name.

_LOSSES = {"logistic": adversarial, "hinge": hinge}


class View(NamedTuple):
    """One version of each example, as the heads get it."""

    maps: Sequence[Float[Array, "B _ _ _"]]
    objects: Float[Array, "B H W 1"]
    condition: Float[Array, "B _"]


@dataclasses.dataclass(frozen=True)
class HeadObjective:
    config: Config
    heads: FeatureHeads

    def discriminator_terms(
        self, params: Params, real: View, fake: View, differs: Bool[Array, " B"]
    ) -> dict[str, Scalar]:
        """`differs` tells whether the example before has another photo and other words."""
        other_objects, other_condition = (jnp.roll(x, 1, axis=0) for x in (real.objects, real.condition))
        views = {"real": real, "fake": fake}
        if self.config.loss.mismatch:
            views["other_mask"] = real._replace(objects=other_objects)
            views["other_text"] = real._replace(condition=other_condition)
        if self.config.loss.head_structure:
            views |= _composites(real, fake)
        logits = self._judge(params, views)

        costs = _LOSSES[self.config.discriminator.feature_head_loss]
        terms = {FEATURE_HEADS: costs.all_as_real(logits["real"]) + costs.all_as_fake(logits["fake"])}
        if self.config.loss.mismatch:
            terms["mismatch/mask"] = mismatch.mask_loss(logits["other_mask"], real.objects, other_objects)
            terms["mismatch/text"] = mismatch.text_loss(logits["other_text"], differs)
        if self.config.loss.head_structure:
            terms["head_structure"] = _structure_loss(logits["fake_objects"], logits["fake_background"], real.objects)
        return terms

    def generator_loss(self, params: Params, fake: View) -> Scalar:
        costs = _LOSSES[self.config.discriminator.feature_head_loss]
        return costs.fooling(self._judge(params, {"fake": fake})["fake"])

    def _judge(self, params: Params, views: Mapping[str, View]) -> dict[str, list[Float[Array, " _"]]]:
        """For each view, each head's logits, flattened."""
        stacked = jax.tree.map(lambda *versions: jnp.stack(versions, axis=1), *views.values())
        logits = self.heads.bind({"params": params})(*stacked)
        return {name: [x[:, index].ravel() for x in logits] for index, name in enumerate(views)}


def _composites(real: View, fake: View) -> dict[str, View]:
    """The structure loss's two mixtures, made of maps. Mixing the images would take two more passes of the backbone."""
    mixed = [
        structure.composites(real_map, fake_map, ops.resize(real.objects, real_map.shape[1]).astype(real_map.dtype))
        for real_map, fake_map in zip(real.maps, fake.maps, strict=True)
    ]
    return {
        "fake_objects": real._replace(maps=tuple(pair.fake_objects for pair in mixed)),
        "fake_background": real._replace(maps=tuple(pair.fake_background for pair in mixed)),
    }


def _structure_loss(fake_objects: Sequence[Array], fake_background: Sequence[Array], objects: Array) -> Scalar:
    """Summed over the heads. A head's verdict on a whole image is its mean logit."""

    def verdicts(logits: Array) -> Float[Array, " B"]:
        return logits.reshape(len(objects), -1).mean(axis=1)

    per_head = zip(fake_objects, fake_background, strict=True)
    return jnp.stack([structure.discriminator_loss(verdicts(a), verdicts(b), objects) for a, b in per_head]).sum()
