"""Reads uploaded files. Messages speak of the page's controls and the visitor's file names, not of flags and paths."""

import contextlib
import os
from collections.abc import Iterator

import numpy as np
from PIL import Image

from ttig.demo import canvas
from ttig.errors import UserError
from ttig.imaging import images, masks
from ttig.imaging.masks.guessing import Ambiguous
from ttig.sampling.model import Model

BACKGROUND_BOX = "Its background"


def photo(file: str | None) -> Image.Image:
    with _naming(file, "a photo") as (path, name):
        return images.read_photo(path, name)


def mask(file: str, model: Model) -> np.ndarray:
    """That of a photo."""
    with _naming(file, "a mask") as (path, name):
        try:
            return masks.read(path, None, len(model.classes), name)
        except Ambiguous as error:
            raise UserError(f"{error.doubt} Save it with white objects on black, and a black border.") from None


def strokes(file: str | None, background: str, model: Model, if_in_doubt: bool) -> tuple[canvas.Strokes, list[int]]:
    """A mask as strokes, and the classes of the brushes that it takes. `background` may count only `if_in_doubt`."""
    with _naming(file, "a mask") as (path, name):
        try:
            ids = masks.read(path, None if if_in_doubt else background.strip() or None, len(model.classes), name)
        except Ambiguous as error:
            if if_in_doubt and background.strip():
                return strokes(file, background, model, if_in_doubt=False)
            advice = f"Under “{BACKGROUND_BOX}”, type white, black, transparent or its values, and press Enter."
            raise UserError(f"{error.doubt} {advice}") from None
    # The canvas's side is a multiple of the model's, so the model gets back exactly this first fit.
    ids = masks.fit(masks.fit(ids, model.size), max(canvas.SIDE, model.size))
    present = np.setdiff1d(ids, [0])
    if len(present) > len(canvas.BRUSHES):
        raise UserError(f"{name} has {len(present)} classes, and there are {len(canvas.BRUSHES)} brushes.")
    return np.searchsorted([0, *present], ids).astype(np.uint8), present.tolist()


@contextlib.contextmanager
def _naming(file: str | None, what: str) -> Iterator[tuple[str, str]]:
    if not file or not os.path.exists(file):  # Uploads are deleted after a time.
        raise UserError(f"Upload {what} first.")
    name = os.path.basename(file)
    try:
        yield file, name
    except UserError as error:
        raise UserError(str(error).replace(file, name)) from None
