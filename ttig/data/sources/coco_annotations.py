"""Gathers what COCO annotation files say about each photo. Ids are local to a file, so photos are known by path."""

import dataclasses
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from etils import epath

from ttig.data.sources import coco_files, tree
from ttig.errors import UserError

_NOT_OBJECTS = ("background", "ignore")  # Categories, as in labelme's _background_ and __ignore__.
_CAPTION_KEYS = ("caption", "text", "raw")


@dataclasses.dataclass
class Photo:
    """All that the files of one split say about one photo."""

    entry: dict[str, Any]  # From the "images" list.
    name: str  # As that gives it.
    path: epath.Path
    captions: list[str] = dataclasses.field(default_factory=list)
    instances: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # Each gains a "category" name.
    faults: list[str] = dataclasses.field(default_factory=list)
    files: list["_File"] = dataclasses.field(default_factory=list)  # Those that list it.

    @property
    def annotated(self) -> bool:
        """Whether a file of instances lists it, with or without objects."""
        return any(file.categories for file in self.files)

    @property
    def is_official(self) -> bool:
        return "coco_url" in self.entry and bool(self.entry.get("flickr_url"))


@dataclasses.dataclass
class Annotations:
    splits: dict[str | None, dict[str, Photo]]  # By path. The split is None if no file's name gives it.
    categories: list[str]  # In the order of their ids.
    faults: list[str]
    left_out: Counter[str]


@dataclasses.dataclass(frozen=True)
class _File:
    path: epath.Path
    categories: frozenset[str]  # Empty for a file of captions alone.


def read(root: epath.Path, names: Sequence[str], year: str | None) -> Annotations:
    """`names` are the files in the folder."""
    found, present = Annotations({}, [], [], Counter()), set(names)
    splits, found.left_out["annotation files of other tasks"] = coco_files.find(root, names, year)
    for name, split in splits.items():
        content = coco_files.parse(root / name)
        if not isinstance(content, dict) or "images" not in content:
            found.left_out['JSON files with no list of "images"'] += 1
            continue
        content["images"] = _entries(content, "images", ("id", "file_name"), root / name)
        locate = coco_files.locator(root, name, [_name_of(entry) for entry in content["images"]], present)
        _merge(found, found.splits.setdefault(split, {}), content, root, root / name, locate)
    if not found.splits:
        raise UserError(
            f"{root} has no COCO annotations{f' of {year}' if year else ''}, such as "
            "annotations/instances_train2014.json. To fetch official COCO, add --download."
        )
    listed = {path for split in found.splits.values() for path in split}
    places = set(map(posixpath.dirname, listed))
    unlisted = [name for name in present - listed if tree.is_picture(name) and posixpath.dirname(name) in places]
    found.left_out["photos that no annotation file lists"] = len(unlisted)
    _add_text_files(found, root, present)
    return found


def _merge(
    found: Annotations,
    photos: dict[str, Photo],
    content: dict[str, Any],
    root: epath.Path,
    path: epath.Path,
    locate: Callable[[str], str],
) -> None:
    categories, annotations = _categories(content, path), _entries(content, "annotations", (), path)
    objects = [name for name in categories.values() if name.strip("_").lower() not in _NOT_OBJECTS]
    is_only_captions = annotations and all(map(_is_caption, annotations))
    file = _File(path, frozenset(() if is_only_captions else objects))
    found.categories += [name for name in dict.fromkeys(objects) if name not in found.categories]

    by_id: dict[int | str, Photo] = {}
    by_path: dict[str, Photo] = {}
    for entry in content["images"]:
        name, place = _name_of(entry), locate(_name_of(entry))
        if _id(entry["id"]) in by_id:
            raise UserError(f"{path} gives the id {entry['id']!r} to two images, so their annotations are mixed up.")
        photo = by_id[_id(entry["id"])] = by_path.setdefault(place, Photo(entry, name, root / place, files=[file]))
        if posixpath.normpath(photo.name) != posixpath.normpath(name):
            photo.faults.append(f"{path} lists both {photo.name} and {name}, and only {photo.path} is there.")
        inline = [_captions(entry.get(key), photo, str(path)) for key in ("captions", "caption")]
        photo.captions += inline[0] + [caption for caption in inline[1] if caption not in inline[0]]

    for annotation in annotations:
        where = f"{path}: annotation {annotation.get('id')}"
        if not (owner := by_id.get(_id(annotation.get("image_id")))):
            found.faults.append(f"{where} is of image {annotation.get('image_id')!r}, which the file does not list.")
            continue
        owner.captions += _captions(annotation.get("caption"), owner, where)
        if _is_caption(annotation):
            continue
        if (category := categories.get(_id(annotation.get("category_id")))) is None:
            owner.faults.append(
                f"{where} has category {annotation.get('category_id')!r}, which the file does not list."
            )
        elif category in file.categories:
            owner.instances.append(annotation | {"category": category})
        else:
            found.left_out[f"annotations of the category {category}"] += 1

    for place, photo in by_path.items():
        if (earlier := photos.setdefault(place, photo)) is not photo:
            _join(earlier, photo)


def _join(photo: Photo, addition: Photo) -> None:
    """Files may share out captions and categories. Two that cover the same are two versions of one."""
    (file,) = addition.files
    for other in photo.files:
        if file.categories & other.categories or not (file.categories or other.categories):
            raise UserError(
                f"{other.path} and {file.path} both annotate {photo.path}, so one may be a copy or an older export. "
                "Move the one that you do not want out of the folder, or merge them."
            )
    photo.entry = addition.entry | photo.entry
    photo.captions += [caption for caption in addition.captions if caption not in photo.captions]
    photo.instances += addition.instances
    photo.faults += addition.faults
    photo.files.append(file)


def _add_text_files(found: Annotations, root: epath.Path, present: set[str]) -> None:
    """Most labelling tools have no place for captions, so those may lie beside the photos."""
    for split in found.splits.values():
        for place, photo in split.items():
            if not photo.captions and (text := posixpath.splitext(place)[0] + ".txt") in present:
                try:
                    photo.captions = tree.captions_in(root / text)
                except UserError as error:
                    photo.faults.append(str(error))


def _entries(content: dict[str, Any], key: str, needs: Sequence[str], file: epath.Path) -> list[dict[str, Any]]:
    entries = content.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise UserError(f'{file} is not in COCO\'s format: "{key}" must be a list of objects.')
    for number, entry in enumerate(entries, start=1):
        if missing := [name for name in needs if not isinstance(entry.get(name), str | int | float)]:
            raise UserError(f'{file} is not in COCO\'s format: entry {number} of "{key}" has no "{missing[0]}".')
    return entries


def _categories(content: dict[str, Any], file: epath.Path) -> dict[int | str, str]:
    """Their names, in the order of their ids."""
    names: dict[int | str, str] = {}
    for entry in _entries(content, "categories", ("id", "name"), file):
        if names.setdefault(_id(entry["id"]), str(entry["name"])) != str(entry["name"]):
            raise UserError(
                f"{file} gives the id {entry['id']!r} to two categories, so their annotations are mixed up."
            )
    return dict(sorted(names.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def _id(value: Any) -> int | str:
    """7, 7.0 and "7" are one id."""
    if isinstance(value, int):
        return value
    whole = re.fullmatch(r"\s*(-?[0-9]{1,30})(?:\.0*)?\s*", str(value))
    return int(whole[1]) if whole else str(value)


def _name_of(entry: dict[str, Any]) -> str:
    return str(entry["file_name"]).replace("\\", "/")


def _is_caption(annotation: dict[str, Any]) -> bool:
    """And not an object, which may have a caption too."""
    is_object = annotation.get("segmentation") or (annotation.get("bbox") and "category_id" in annotation)
    return annotation.get("caption") is not None and not is_object


def _captions(value: Any, photo: Photo, where: str) -> list[str]:
    """From a text, an object that holds one, or a list of either. Anything else is a fault of the photo."""
    texts = []
    for item in value if isinstance(value, list) else [value]:
        text = next((item[key] for key in _CAPTION_KEYS if key in item), item) if isinstance(item, dict) else item
        if isinstance(text, str):
            texts += [text] if text or isinstance(value, list) else []
        elif text is not None:
            photo.faults.append(f'{where}: a caption of {photo.name} is neither text nor an object with a "text".')
    return texts
