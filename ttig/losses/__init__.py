"""The losses, by the name of their weight in `config.loss`.

Each file has its equations as short functions of arrays, in float32, and then the entry that picks those arrays.
"""

from ttig.losses import (
    chamfer,
    colour,
    conditional,
    damsm,
    feature_heads,
    kl,
    mismatch,
    patch,
    perceptual,
    structure,
    variation,
    word_level,
)
from ttig.losses.base import Loss, LossInputs
from ttig.registry import Registry

__all__ = ["LOSSES", "Loss", "LossInputs"]

LOSSES = Registry(
    "loss",
    {
        "conditional": conditional.LOSS,
        "word_level": word_level.LOSS,
        "patch": patch.LOSS,
        "structure": structure.LOSS,
        "generator_structure": structure.OF_THE_GENERATOR,
        "kl": kl.LOSS,
        "feature_heads": feature_heads.LOSS,
        "mismatch": mismatch.LOSS,
        "head_structure": structure.OF_THE_HEADS,
        "perceptual": perceptual.LOSS,
        "colour": colour.LOSS,
        "chamfer": chamfer.LOSS,
        "variation": variation.LOSS,
        "damsm": damsm.LOSS,
    },
)
