"""COCO annotations as a source of examples."""

import dataclasses
import difflib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath
from PIL import Image
from pycocotools import mask as coco_mask

from ttig import images, masks
from ttig.data import coco_files, photos
from ttig.data.source import SPLITS, Pair, Record, Source
from ttig.errors import UserError
from ttig.text.tagging import Tagger


@dataclasses.dataclass(frozen=True)
class Options:
    year: str | None = None
    categories: Sequence[str] = ()  # If any, all other objects become background.
    min_area: int = 0  # In pixels of the original photo. Smaller objects become background.
    keep_empty: bool = True  # Whether photos without objects stay.
    mask_frame: str | None = None


def source(root: epath.Path, options: Options) -> Source:
    found = coco_files.read(root, options.year)
    everything = [photo for split in found.splits.values() for photo in split.values()]
    _require_complete(root, found, everything)
    classes = _chosen(found.categories, options.categories)
    class_ids = {name: number for number, name in enumerate(classes, start=1)}
    official = all(photo.is_official for photo in everything)
    result = Source({}, classes, Tagger.english(), official=official, faults=found.faults)
    if official:
        _drop_repeats(found)

    def records(split: Mapping[str, coco_files.Photo]) -> dict[str, Record]:
        kept = {}
        for name, photo in sorted(split.items()):
            try:
                photo.instances = [each for each in photo.instances if _counts(each, photo, class_ids, options)]
            except UserError as error:
                result.faults.append(str(error))
                continue
            if not photo.annotated:
                result.left_out["photos that no instances file lists"] += 1
            elif not photo.captions:
                result.left_out["photos without captions"] += 1
            elif not photo.instances and not options.keep_empty:
                result.left_out["photos without objects"] += 1
            else:
                load = functools.partial(_load, photo, class_ids, options.mask_frame)
                kept[name] = Record(str(photo.path), photo.captions, load)
        return kept

    if len(found.splits) == 1:
        result.splits = photos.hold_out(records(*found.splits.values()))
    else:
        result.splits = {split: list(records(found.splits[split]).values()) for split in SPLITS}
    return result


def _require_complete(root: epath.Path, found: coco_files.Annotations, everything: list[coco_files.Photo]) -> None:
    if len(found.splits) > 1 and None in found.splits:
        raise UserError(
            f"Only some annotation files in {root} have train or val in their path. Rename or move the others."
        )
    if not found.categories:
        raise UserError(f"{root} has no instance annotations. Add a file such as annotations/instances_train.json.")
    if not any(photo.captions for photo in everything):
        raise UserError(
            f"{root} has no captions. Add a file such as annotations/captions_train.json, "
            'or give each entry of "images" a "caption".'
        )


def _chosen(categories: list[str], wanted: Sequence[str]) -> list[str]:
    by_lower_case = {name.lower(): name for name in categories}
    for name in wanted:
        if name.lower() not in by_lower_case:
            closest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)[0]
            raise UserError(f"--categories names {name!r}, which is not in the annotations. Did you mean {closest!r}?")
    chosen = [name for name in categories if not wanted or name.lower() in map(str.lower, wanted)]
    if len(chosen) > masks.MAX_CLASSES:
        raise UserError(
            f"There are {len(chosen):,} categories, and the limit is {masks.MAX_CLASSES}. Choose with --categories."
        )
    return chosen


def _drop_repeats(found: coco_files.Annotations) -> None:
    """An official photo keeps its id in every year and split, whatever its file is called."""
    train_ids = {photo.entry["id"] for photo in found.splits.get("train", {}).values()}
    val = found.splits.get("val", {})
    for name in [name for name, photo in val.items() if photo.entry["id"] in train_ids]:
        found.faults.append(f"{val.pop(name).path} is in both train and val. Remove it from one.")


def _counts(instance: dict[str, Any], photo: coco_files.Photo, class_ids: Mapping[str, int], options: Options) -> bool:
    if instance["category"] not in class_ids:
        return False
    if not options.min_area:
        return True
    # Labelling tools often write 0 or the box's area as "area", so it is measured.
    return coco_mask.area(_run_lengths(instance, photo, _size(photo))) >= options.min_area


def _size(photo: coco_files.Photo) -> tuple[int, int]:
    """The width and height that the annotations were drawn at."""
    try:
        size = int(photo.entry["width"]), int(photo.entry["height"])
    except (KeyError, TypeError, ValueError):
        size = 0, 0
    if min(size) < 1:
        raise UserError(f'{photo.path} has no valid "width" and "height" in its annotation file.')
    images.check_size(size, str(photo.path))
    return size


def _load(photo: coco_files.Photo, class_ids: Mapping[str, int], mask_frame: str | None) -> Pair:
    picture, size = images.read(photo.path), _size(photo)
    if photo.is_official:  # COCO was annotated on the stored pixels, and Flickr left some stale tags in them.
        picture.getexif().clear()
    shapes: dict[int, list[dict[str, Any]]] = {}
    for instance in photo.instances:
        shapes.setdefault(class_ids[instance["category"]], []).append(_run_lengths(instance, photo, size))
    ids = np.zeros(size[::-1], np.uint8, order="F")  # The order that pycocotools decodes to.
    # Classes of small objects go on top, so that a table does not hide its pizza.
    for class_id in sorted(shapes, key=lambda class_id: -int(max(map(coco_mask.area, shapes[class_id])))):
        np.copyto(ids, class_id, where=coco_mask.decode(coco_mask.merge(shapes[class_id])).view(bool))
    segmentation = Image.fromarray(ids.T).transpose(Image.Transpose.TRANSPOSE)
    return photos.align(str(photo.path), picture, segmentation, mask_frame)


def _run_lengths(instance: dict[str, Any], photo: coco_files.Photo, size: tuple[int, int]) -> dict[str, Any]:
    """Polygons, or either form of RLE, as compressed RLE. pycocotools trusts its input, so this checks it."""
    width, height = size
    shape = instance.get("segmentation")
    try:
        if not shape:
            raise ValueError("it is missing, and a box is not enough")
        if isinstance(shape, dict):
            if list(shape["size"]) != [height, width]:
                raise ValueError(f"its size is {shape['size']}, not [{height}, {width}]")
            counts = _decompress(shape["counts"]) if isinstance(shape["counts"], str) else shape["counts"]
            if sum(counts) != width * height or min(counts) < 0:
                raise ValueError("its run lengths do not add up to the photo")
            return coco_mask.frPyObjects({"size": [height, width], "counts": counts}, height, width)
        # Official COCO has a few polygons of under three points, which cover nothing.
        polygons = [polygon for polygon in shape if len(polygon) >= 6]
        if not all(len(polygon) % 2 == 0 and np.abs(polygon).max() <= 10 * max(size) for polygon in polygons):
            raise ValueError("a polygon is not a list of x, y pairs near the photo")
        if not polygons:
            return coco_mask.frPyObjects({"size": [height, width], "counts": [width * height]}, height, width)
        return coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{photo.path}: annotation {instance.get('id')} has a faulty segmentation: {error}.") from error


def _decompress(text: str) -> list[int]:
    """The run lengths in COCO's string form. pycocotools offers no way to check them before it uses them.

    Each character, from "0", holds five bits of a signed number, lowest first, and a flag that more follow.
    From the fourth on, a number is the difference from the run two places back.
    """
    counts: list[int] = []
    value = shift = 0
    for code in text.encode("ascii"):
        more, bits = divmod(code - ord("0"), 32)
        value, shift = value | bits << shift, shift + 5
        if not more:
            signed = value - (bits >> 4 << shift)
            counts.append(signed + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
