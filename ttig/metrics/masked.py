"""Measures of what happens inside and outside a mask."""

import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

Pictures = UInt8[Array, "B H W 3"]


def iou(found: Bool[np.ndarray, "N H W"], objects: Bool[np.ndarray, "N H W"]) -> Float[np.ndarray, " _"]:
    """Intersection over union, for each example that has objects."""
    overlap, union = np.sum(found & objects, axis=(1, 2)), np.sum(found | objects, axis=(1, 2))
    return (overlap / np.maximum(union, 1))[objects.any(axis=(1, 2))]


def change(before: Pictures, after: Pictures, region: Bool[Array, "B H W"]) -> Float[Array, " B"]:
    """The mean absolute difference within the region, with black to white as 1. NaN if the region is empty."""
    difference = abs(after.astype(np.float32) - before).mean(axis=-1) / 255
    return difference.mean(axis=(1, 2), where=region)
