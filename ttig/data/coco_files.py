"""Finds and reads the annotation files of official COCO, and of labelling tools' COCO exports."""

import dataclasses
import json
import re
from collections.abc import Iterable
from typing import Any

from etils import epath

from ttig.data.photos import SPLIT_NAMES
from ttig.errors import UserError

YEARS = ("2014", "2017")

# These share COCO's annotations folder, and describe other tasks.
_OTHER_TASKS = ("person_keypoints", "stuff_", "panoptic_", "image_info", "labels_", ".")


@dataclasses.dataclass
class Photo:
    """All that the files of one split say about one photo."""

    entry: dict[str, Any]  # From the "images" list.
    path: epath.Path
    captions: list[str] = dataclasses.field(default_factory=list)
    instances: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # Each gains a "category" name.
    annotated: bool = False  # Whether a file of instances lists it, with or without objects.

    @property
    def is_official(self) -> bool:
        return "coco_url" in self.entry and "flickr_url" in self.entry and bool(self.entry["flickr_url"])


@dataclasses.dataclass
class Annotations:
    splits: dict[str | None, dict[str, Photo]]  # By file name. The split is None if no name gives it.
    categories: list[str]  # In the order of their ids.
    faults: list[str]


def read(root: epath.Path, year: str | None) -> Annotations:
    found = Annotations({}, [], [])
    for file, split in _find(root, year).items():
        try:
            content = json.loads(file.read_bytes())
        except ValueError as error:
            raise UserError(f"{file} is not valid JSON: {error}.") from error
        if isinstance(content, dict) and "images" in content:
            try:
                _merge(found, found.splits.setdefault(split, {}), content, root, file)
            except (KeyError, TypeError, AttributeError) as error:
                raise UserError(f"{file} is not in COCO's format: {type(error).__name__} {error}.") from error
    if not found.splits:
        raise UserError(
            f"{root} has no COCO annotations{f' of {year}' if year else ''}, such as "
            "annotations/instances_train2014.json. To fetch official COCO, add --download."
        )
    return found


def _find(root: epath.Path, year: str | None) -> dict[epath.Path, str | None]:
    """The JSON files in the root and its subfolders, each with the split that its path names."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. Name the one that holds COCO's annotations, or add --download.")
    files = sorted(file for pattern in ("*.json", "*/*.json") for file in root.glob(pattern))
    words = {
        file: re.findall(r"[a-z]+|[0-9]+", str(file.relative_to(root)).lower())
        for file in files
        if not file.name.startswith(_OTHER_TASKS)
    }
    if year is None and all(any(each in found for found in words.values()) for each in YEARS):
        raise UserError(f"{root} has both 2014 and 2017, whose splits overlap. Choose one with --year.")
    other_years = set(YEARS) - {year} if year else set()
    splits = {
        file: next((SPLIT_NAMES[word] for word in found if word in SPLIT_NAMES), None)
        for file, found in words.items()
        if other_years.isdisjoint(found)
    }
    return {file: split for file, split in splits.items() if split != "test"}


def _merge(found: Annotations, photos: dict[str, Photo], content: Any, root: epath.Path, file: epath.Path) -> None:
    """Ids are local to a file, so photos are matched by file name and categories by name."""
    names = [entry["file_name"].replace("\\", "/") for entry in content["images"]]
    folder = _photo_folder(root, file, names[:20])
    categories = {each["id"]: each["name"] for each in sorted(content.get("categories", ()), key=lambda c: c["id"])}
    found.categories += [name for name in dict.fromkeys(categories.values()) if name not in found.categories]
    by_id = {}
    for name, entry in zip(names, content["images"], strict=True):
        if entry["id"] in by_id:
            raise UserError(f"{file} gives the id {entry['id']!r} to two images, so their annotations are mixed up.")
        photo = by_id[entry["id"]] = photos.setdefault(name, Photo(entry, folder / name))
        photo.entry = entry | photo.entry
        photo.annotated |= bool(categories)
        photo.captions += _texts(entry.get("captions") or entry.get("caption") or [])
    for annotation in content.get("annotations", ()):
        where = f"{file}: annotation {annotation.get('id')}"
        if annotation["image_id"] not in by_id:
            found.faults.append(f"{where} is of image {annotation['image_id']!r}, which the file does not list.")
            continue
        photo = by_id[annotation["image_id"]]
        photo.captions += _texts(annotation.get("caption", []))
        if annotation.get("category_id") in categories:
            if "caption" not in annotation or annotation.get("segmentation"):
                photo.instances.append(annotation | {"category": categories[annotation["category_id"]]})
        elif "caption" not in annotation:
            found.faults.append(
                f"{where} has category {annotation.get('category_id')!r}, which the file does not list."
            )


def _texts(captions: str | Iterable[str]) -> list[str]:
    return [captions] if isinstance(captions, str) else [str(caption) for caption in captions]


def _photo_folder(root: epath.Path, file: epath.Path, names: list[str]) -> epath.Path:
    """Of the places where COCO and labelling tools put photos, the first that holds the most of these."""
    subset = file.stem.split("_", 1)[-1]  # instances_train2017 -> train2017
    places = [
        root / subset,
        root / "images" / subset,
        file.parent,
        file.parent / "images",
        root / "images",
        root,
        root / "data",
    ]
    return max(places, key=lambda place: sum((place / name).exists() for name in names))
