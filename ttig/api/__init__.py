"""What `import ttig` offers, and what the commands call. Each function imports what it needs when it is called."""

from ttig.api.models import export, load
from ttig.api.scoring import evaluate, figures
from ttig.api.training import STORED_SIZE, fit, prepare, pretrain, train

__all__ = ["STORED_SIZE", "evaluate", "export", "figures", "fit", "load", "prepare", "pretrain", "train"]
