"""Every setting and its default, how a config is loaded, and the rules that it obeys."""

from ttig.config.loading import load, presets
from ttig.config.rules import SCORE_GROUPS, validate
from ttig.config.settings import (
    ENCODER_SECTIONS,
    GAN_SECTIONS,
    Config,
    defaults,
    differences,
    flatten,
    from_dict,
    pretrained_networks,
    scoring_network,
    trained_with,
    with_batch_sizes,
)

__all__ = [
    "ENCODER_SECTIONS",
    "GAN_SECTIONS",
    "SCORE_GROUPS",
    "Config",
    "defaults",
    "differences",
    "flatten",
    "from_dict",
    "load",
    "presets",
    "pretrained_networks",
    "scoring_network",
    "trained_with",
    "validate",
    "with_batch_sizes",
]
