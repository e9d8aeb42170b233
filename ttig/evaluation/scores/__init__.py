"""The scores that `ttig evaluate` computes, in the order in which tables show them."""

from ttig.evaluation.scores import inception_distances, inception_score, mask_iou, r_precision, responses
from ttig.evaluation.scores.base import Block, Column, Score
from ttig.registry import Registry

__all__ = ["SCORES", "Block", "Column", "Score"]

SCORES = Registry[type[Score]](
    "score",
    {
        "inception_score": inception_score.InceptionScore,
        "r_precision": r_precision.RPrecision,
        "inception_distances": inception_distances.InceptionDistances,
        "mask_iou": mask_iou.MaskIou,
        "responses": responses.Responses,
    },
)
