"""What a loss of the GAN is, and the named arrays that it may read."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from jaxtyping import Array, Bool, Float
from ml_collections import ConfigDict

from ttig.structs import ImageFeatures, Scalar, Text

type Terms = dict[str, Scalar]

# The settings without which a kind of discriminator does not exist, for `Loss.needs`.
STAGE_DISCRIMINATORS, FEATURE_HEADS = "discriminator.width", "discriminator.feature_head_width"


class Pictures(NamedTuple):
    """The photos or the generated images, in [-1, 1], and what the frozen image encoder sees in them."""

    stages: Sequence[Float[Array, "B _ _ 3"]]  # Coarse to fine.
    features: ImageFeatures  # Of the last stage.
    variation: Float[Array, "B K"] | None  # See `models/variation.py`.

    @property
    def images(self) -> Float[Array, "B H W 3"]:
        """At full size."""
        return self.stages[-1]


class Verdicts(NamedTuple):
    """What one stage's discriminator makes of each view. The generator's losses get none of the photos'.

    The views are "real", "fake", crops of the finer stages such as "fake_crop2", and the two `Composites`.
    """

    unconditional: dict[str, Float[Array, " B"]]
    conditional: dict[str, Float[Array, " B"]]  # Of "real", "fake", and "mismatched": real with `other_text`.
    regions: dict[str, Float[Array, "B R D"]]  # Of "real" and "fake".
    objects: Float[Array, "B _ _ 1"]  # The mask, at this stage's size.

    def of_crops(self, side: str) -> list[Float[Array, " B"]]:
        return [logits for view, logits in self.unconditional.items() if view.startswith(f"{side}_crop")]


class LossInputs(NamedTuple):
    """Whatever no loss reads is never computed."""

    real: Pictures
    fake: Pictures
    objects: Float[Array, "B H W 1"]  # The mask: 1 on any object, and 0 on the background.
    text: Text
    related: Bool[Array, "B B"]  # Pairs of examples with one photo, or the same words.
    other_text: Text  # That of the example before, which does not describe this one
    differs: Bool[Array, " B"]  # unless the two are related.
    mean: Float[Array, "B E"] | None  # These two are of conditioning augmentation.
    log_variance: Float[Array, "B E"] | None
    verdicts: Mapping[str, Verdicts]  # By stage.
    head_logits: Mapping[str, Sequence[Float[Array, " _"]]]  # By view, each feature head's, flattened.
    perceive: Callable[[Float[Array, "B _ _ 3"]], Array]  # The frozen network that `perceptual_network` names.
    config: ConfigDict

    def for_each_stage(self, term: Callable[[Verdicts], Scalar]) -> Terms:
        return {stage: term(verdicts) for stage, verdicts in self.verdicts.items()}


class Loss(NamedTuple):
    """A function for each player that it trains. Each returns one number, or several by name, which are added up.

    Attributes:
        generator: What the generator is to make small.
        discriminator: Likewise for the discriminators.
        needs: A setting. If that is 0, the loss does not apply.
    """

    generator: Callable[[LossInputs], Scalar | Terms] | None = None
    discriminator: Callable[[LossInputs], Scalar | Terms] | None = None
    needs: str | None = None

    def applies_to(self, config: ConfigDict) -> bool:
        return self.needs is None or bool(config[self.needs])
