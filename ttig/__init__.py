"""Paint a mask, type a caption, get an image that follows both."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ttig.errors import UserError

if TYPE_CHECKING:
    import os

    from ttig.sampling.model import Model

__all__ = ["UserError", "load"]


def load(path: str | os.PathLike[str]) -> Model:
    """Opens a folder written by `ttig export`, or a Hugging Face repository of one, such as "owner/name"."""
    from ttig.sampling.model import Model  # Here, so that importing ttig does not start JAX.

    return Model.load(path)
