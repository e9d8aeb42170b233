"""The one mask reader, for data preparation, the command line and Python."""

import os

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from ttig.errors import UserError
from ttig.imaging.masks import backgrounds, guessing, pictures
from ttig.imaging.masks.backgrounds import Background
from ttig.imaging.masks.pictures import IGNORE_ID, Mask

MAX_CLASSES = 254


def read(
    mask: Mask, background: Background | None = None, classes: int = 0, name: str | None = None, close_ups: bool = False
) -> UInt8[np.ndarray, "H W"]:
    """Class ids at the mask's own size, with 0 for the background. docs/masks.md lists the accepted forms.

    Args:
        mask: A file, a PIL image or an array.
        background: "white", "black", "transparent", or its values, such as "0,255", "91-255" or "#000000".
        classes: How many classes to tell apart. With 0, every object gets id 1.
        name: What messages call the mask, if not its path.
        close_ups: Whether to expect white objects that cover much of the border, as the mask's fellows are white.
    """
    name = name or (os.fspath(mask) if isinstance(mask, str | os.PathLike) else "The mask")
    items = None if background is None else backgrounds.parse(background)
    picture, is_a_drawing = pictures.load(mask, name)
    if classes > 1:
        return _class_ids(picture, items, classes, name)
    if items is not None:
        return np.logical_not(backgrounds.where(picture, items, name)).astype(np.uint8)
    if (marked := guessing.marked_objects(picture, name)) is not None:
        return marked.astype(np.uint8)
    objects = guessing.bright_objects(picture, name)
    if is_a_drawing:
        guessing.require_no_paper(picture, objects, name, close_ups)
    return objects.astype(np.uint8)


def fit(segmentation: np.ndarray, size: int) -> UInt8[np.ndarray, "size size"]:
    """Scales the long side to `size` and centres the mask on background, so nothing is lost or stretched."""
    height, width = (max(round(side * size / max(segmentation.shape)), 1) for side in segmentation.shape)
    scaled = Image.fromarray(segmentation.astype(np.uint8)).resize((width, height), Image.Resampling.NEAREST)
    square = Image.new("L", (size, size))
    square.paste(scaled, ((size - width) // 2, (size - height) // 2))
    return np.asarray(square)


def _class_ids(picture: Image.Image, items: list[str] | None, classes: int, name: str) -> UInt8[np.ndarray, "H W"]:
    has_labels = pictures.is_label_map(picture)
    ids, are_colours = pictures.stored_values(
        picture.convert("RGBA") if picture.mode == "P" and not has_labels else picture
    )
    rule = f"Use a grey or palette image with 0 for the background and the class ids 1 to {classes}."
    if are_colours:
        raise UserError(f"{name} holds colours, not class ids. {rule}")
    has_objects = bool(ids.any())
    if items is not None and items != ["black"]:  # Black is id 0 already.
        is_background = backgrounds.where(picture, items, name)
        ids = np.where(is_background, 0, ids)
        has_objects = not is_background.all() if items in (["white"], ["transparent"]) else bool(ids.any())
    labelled = np.where(ids == IGNORE_ID, 0, ids)
    if has_objects and not has_labels and not labelled.any():
        raise UserError(f"{name} is black and white, so it does not say which class its objects are. {rule}")
    if labelled.max() > classes:
        raise UserError(f"{name} holds the id {labelled.max()}, which is not a class. {rule}")
    return labelled.astype(np.uint8)


__all__ = ["IGNORE_ID", "MAX_CLASSES", "Background", "Mask", "fit", "read"]
