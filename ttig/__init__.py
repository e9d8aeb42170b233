"""Paint a mask, type a caption, get an image that follows both."""

from ttig.api import evaluate, export, figures, fit, load, prepare, pretrain, train
from ttig.errors import UserError

__all__ = ["UserError", "evaluate", "export", "figures", "fit", "load", "prepare", "pretrain", "train"]
