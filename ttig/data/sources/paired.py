"""Folders with no manifest, in which a photo, its mask and its text file have one stem."""

import posixpath
import re
from collections.abc import Sequence

from etils import epath

from ttig.data.source import Source
from ttig.data.sources import photos, rows, tree
from ttig.errors import UserError

_PHOTO_FOLDERS = {"images", "image", "imgs", "img", "photos", "jpegimages"}
_MASK_FOLDERS = {"masks", "mask", "segmentations", "segmentationclass", "annotations", "labels", "conditioning_images"}
_TEXT_FOLDERS = {"captions", "caption", "texts", "text", "txt", "prompts"}
_MASK_ENDING = re.compile(r"[-_.]mask$")


def read(root: epath.Path, names: Sequence[str], options: rows.Options) -> Source | None:
    listing = _listing(root, names, options.fill_masks)
    return rows.source(listing, options) if listing else None


def _listing(root: epath.Path, names: Sequence[str], fill_masks: bool) -> rows.Listing | None:
    by_role: dict[str, dict[str, list[str]]] = {"photo": {}, "mask": {}, "text": {}}
    for name in names:
        if role := _role(name):
            by_role[role].setdefault(_stem(name, role), []).append(name)
    pictures, masks, texts = by_role.values()
    if not pictures.keys() & texts.keys():
        return None
    listing = rows.Listing("photos, masks and text files, matched by name" if masks else "cut-outs with text files")
    listing.left_out["masks without a photo"] = len(masks.keys() - pictures.keys())
    listing.left_out["text files without a photo"] = len(texts.keys() - pictures.keys())
    for stem, its_names in pictures.items():
        try:
            photo = rows.file_in(root, _only(root, its_names))
            captions = tree.captions_in(root / _only(root, texts[stem])) if stem in texts else []
            if not captions:
                listing.left_out["photos without captions"] += 1
                continue
            mask = rows.file_in(root, _only(root, masks[stem])) if stem in masks else None
            if masks and not mask and not fill_masks:
                raise UserError(f"{photo.name} has no mask of the same name. {rows.OFFER_TO_FILL}")
        except UserError as error:
            listing.faults.append(str(error))
            continue
        split = photos.split_folder_of(stem) or ""
        listing.rows += [rows.Row(photo.name, photo, mask if masks else photo, caption, split) for caption in captions]
    return listing


def _role(name: str) -> str | None:
    *folders, file = name.lower().split("/")
    among_masks = not _MASK_FOLDERS.isdisjoint(folders)
    if file.endswith((".txt", ".caption")):
        return None if among_masks else "text"  # YOLO's labels are text files too.
    if among_masks or _MASK_ENDING.search(posixpath.splitext(file)[0]):
        return "mask" if tree.is_picture(file) or file.endswith(".npy") else None
    return "photo" if tree.is_picture(file) else None


def _stem(name: str, role: str) -> str:
    """The path, without whatever tells a photo from its mask and its text."""
    *folders, file = name.lower().split("/")
    stem = posixpath.splitext(file)[0]
    if role == "mask":
        stem = _MASK_ENDING.sub("", stem)
    if role != "photo" and tree.is_picture(stem):  # As in a.jpg.txt.
        stem = posixpath.splitext(stem)[0]
    roles = _PHOTO_FOLDERS | _MASK_FOLDERS | _TEXT_FOLDERS
    return "/".join([*(folder for folder in folders if folder not in roles), stem])


def _only(root: epath.Path, names: Sequence[str]) -> str:
    if len(names) > 1:
        raise UserError(f"{root / names[0]} and {root / names[1]} have one stem, so either may be meant. Keep one.")
    return names[0]
