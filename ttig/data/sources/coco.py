"""COCO annotations as a source of examples."""

import dataclasses
import difflib
import functools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath
from PIL import Image
from pycocotools import mask as coco_mask

from ttig.data.source import SPLITS, TEST, Pair, Record, Source
from ttig.data.sources import coco_annotations, coco_files, coco_shapes, photos, rows, tree
from ttig.data.sources.coco_annotations import Annotations, Photo
from ttig.errors import UserError
from ttig.imaging import images, masks
from ttig.text.tagging import Tagger


@dataclasses.dataclass(frozen=True)
class Options:
    year: str | None = None
    categories: Sequence[str] = ()  # If any, all other objects become background.
    min_area: int = 0  # In pixels of the original photo. Smaller objects become background.
    keep_empty: bool = True  # Whether photos without objects stay.
    mask_frame: str | None = None


def read(root: epath.Path, names: Sequence[str], options: rows.Options) -> Source | None:
    """For a folder whose form is not known. `ttig prepare coco` has more options."""
    if not coco_files.are_here(root, names):
        return None
    if options.background is not None or options.classes:
        raise UserError(f"--background and --classes are for mask files, and {root} holds COCO annotations.")
    return _source(root, names, Options(mask_frame=options.mask_frame))


def source(root: epath.Path, options: Options) -> Source:
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. Name the one that holds COCO's annotations, or add --download.")
    return _source(root, tree.files_in(root), options)


def _source(root: epath.Path, names: Sequence[str], options: Options) -> Source:
    found = coco_annotations.read(root, names, options.year)
    test = found.splits.pop(TEST, {})
    everything = [photo for split in found.splits.values() for photo in split.values()]
    _require_complete(root, found, everything)
    classes = _chosen(found.categories, options.categories)
    class_ids = {name: number for number, name in enumerate(classes, start=1)}
    official = all(photo.is_official for photo in everything)
    form = "official COCO" if official else "annotations in COCO's format"
    result = Source(
        {}, classes, Tagger.english(), form, "coco", official=official, faults=found.faults, left_out=found.left_out
    )
    if official:
        _drop_repeats(found)

    def records(split: Mapping[str, Photo]) -> dict[str, Record]:
        kept, namesakes = {}, Counter(photo.name for photo in split.values())
        for place, photo in split.items():
            _choose_objects(photo, class_ids, options.min_area, result.left_out)
            if photo.faults:
                result.faults += photo.faults
            elif not photo.annotated:
                result.left_out["photos that no instances file lists"] += 1
            elif not photo.captions:
                result.left_out["photos without captions"] += 1
            elif not photo.instances and not options.keep_empty:
                result.left_out["photos without objects"] += 1
            else:
                load = functools.partial(_load, photo, class_ids, options.mask_frame)
                kept[photo.name if namesakes[photo.name] == 1 else place] = Record(
                    str(photo.path), photo.captions, load
                )
        return dict(sorted(kept.items()))

    if len(found.splits) == 1:
        result.splits = photos.split(records(*found.splits.values()))
    else:
        result.splits = {split: list(records(found.splits[split]).values()) for split in SPLITS}
    result.splits[TEST] = list(records(test).values())
    return result


def _require_complete(root: epath.Path, found: Annotations, everything: list[Photo]) -> None:
    if not found.splits:
        raise UserError(f"{root} has only a test split. To train on it, give that folder as --source.")
    if len(found.splits) > 1 and None in found.splits:
        raise UserError(
            f"Only some annotation files in {root} have train or val in their path. Rename or move the others."
        )
    if not found.categories:
        raise UserError(f"{root} has no instance annotations. Add a file such as annotations/instances_train.json.")
    if not any(photo.captions for photo in everything):
        raise UserError(
            f"{root} has no captions. Add a file such as annotations/captions_train.json, "
            'give each entry of "images" a "caption", or put a text file of the same name beside each photo.'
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


def _drop_repeats(found: Annotations) -> None:
    """An official photo keeps its id in every year and split, whatever its file is called."""
    train_ids = {photo.entry["id"] for photo in found.splits.get("train", {}).values()}
    val = found.splits.get("val", {})
    for name in [name for name, photo in val.items() if photo.entry["id"] in train_ids]:
        found.faults.append(f"{val.pop(name).path} is in both train and val. Remove it from one.")


def _choose_objects(photo: Photo, class_ids: Mapping[str, int], min_area: int, left_out: Counter[str]) -> None:
    """Drops the instances that are to be background."""
    chosen = [instance for instance in photo.instances if instance["category"] in class_ids]
    left_out["annotations of other --categories"] += len(photo.instances) - len(chosen)
    photo.instances = chosen
    if not min_area or not chosen:
        return
    try:
        size = _stated_size(photo) or images.read(photo.path).size
        # Labelling tools often write 0 or the box's area as "area", so it is measured.
        photo.instances = [each for each in chosen if coco_mask.area(_run_lengths(each, photo, size)) >= min_area]
    except UserError as error:
        photo.faults.append(str(error))
    left_out["annotations under --min-area"] += len(chosen) - len(photo.instances)


def _stated_size(photo: Photo) -> tuple[int, int] | None:
    """The width and height that the annotations were drawn at, if the file says."""
    sides = [str(photo.entry.get(key) or 0) for key in ("width", "height")]
    if not all(re.fullmatch(r"[0-9]{1,9}(\.0*)?", side) for side in sides):
        raise UserError(f'{photo.path} has no valid "width" and "height" in its annotation file.')
    width, height = (int(float(side)) for side in sides)
    if not width or not height:
        return None
    images.check_size((width, height), str(photo.path))
    return width, height


def _drawn_size(photo: Photo, picture: Image.Image, mask_frame: str | None) -> tuple[int, int]:
    if size := _stated_size(photo):
        return size
    turn = images.exif_turn(picture)
    if turn is not None and mask_frame is None:
        raise UserError(
            f"{photo.path} has an EXIF rotation and no size in its annotation file, so it is ambiguous which way up it "
            "was annotated. Add --mask-frame upright or --mask-frame stored."
        )
    return picture.transpose(turn).size if turn is not None and mask_frame == "upright" else picture.size


def _load(photo: Photo, class_ids: Mapping[str, int], mask_frame: str | None) -> Pair:
    picture = images.read(photo.path)
    if photo.is_official:  # COCO was annotated on the stored pixels, and Flickr left some stale tags in them.
        picture.getexif().clear()
    size, left_out = _drawn_size(photo, picture, mask_frame), []
    shapes: dict[int, list[dict[str, Any]]] = {}
    for instance in photo.instances:
        if coco_mask.area(runs := _run_lengths(instance, photo, size)):
            shapes.setdefault(class_ids[instance["category"]], []).append(runs)
        else:
            left_out.append("annotations that cover nothing")
    ids = np.zeros(size[::-1], np.uint8, order="F")  # The order that pycocotools decodes to.
    # Classes of small objects go on top, so that a table does not hide its pizza.
    for class_id in sorted(shapes, key=lambda class_id: -int(max(map(coco_mask.area, shapes[class_id])))):
        np.copyto(ids, class_id, where=coco_mask.decode(coco_mask.merge(shapes[class_id])).view(bool))
    segmentation = Image.fromarray(ids.T).transpose(Image.Transpose.TRANSPOSE)
    return photos.align(str(photo.path), picture, segmentation, mask_frame)._replace(left_out=left_out)


def _run_lengths(instance: dict[str, Any], photo: Photo, size: tuple[int, int]) -> dict[str, Any]:
    try:
        runs = coco_shapes.run_lengths(instance.get("segmentation"), *size)
        if not photo.is_official and not coco_mask.area(runs):
            raise UserError("it covers no pixel of the photo")
    except UserError as error:
        raise UserError(f"{photo.path}: annotation {instance.get('id')} has a faulty segmentation: {error}.") from None
    return runs
