"""The scores that `ttig evaluate` computes, in the order in which tables show them."""

from ttig.evaluation.scores import colour, distances, inception_score, mask_iou, r_precision, responses
from ttig.evaluation.scores.base import Block, Column, Score
from ttig.metrics.estimates import Estimate
from ttig.registry import Registry

__all__ = ["SCORES", "Block", "Column", "Estimate", "Score"]

SCORES = Registry[type[Score]](
    "score",
    {
        "distances": distances.FeatureDistances,
        "r_precision": r_precision.RPrecision,
        "mask_iou": mask_iou.MaskIou,
        "colour": colour.Colour,
        "responses": responses.Responses,
        "inception_score": inception_score.InceptionScore,
        "inception_distances": distances.InceptionDistances,
    },
)
