"""Finds the annotation files of official COCO or of a labelling tool's export, and the photos that they name."""

import json
import posixpath
import re
import urllib.parse
from collections.abc import Callable, Container, Sequence
from typing import Any

from etils import epath

from ttig.data.sources import photos
from ttig.errors import UserError

YEARS = ("2014", "2017")

# Official COCO and CVAT keep these beside the instances of the same photos.
_OTHER_TASK = re.compile(r"(?:person_keypoints|stuff|panoptic|labels)_(.+)")
_SAMPLED = 50  # So many of a file's photos decide where they all are.


def are_here(root: epath.Path, names: Sequence[str]) -> bool:
    """Without parsing them, as official ones take a minute."""
    return any(re.search(rb'"images"\s*:\s*\[', (root / name).read_bytes()) for name in _json_files(names))


def find(root: epath.Path, names: Sequence[str], year: str | None) -> tuple[dict[str, str | None], int]:
    """The files to read, each with the split that its path names, and the number that describe other tasks."""
    words = {name: re.findall(r"[a-z]+|[0-9]+", name.lower()) for name in _json_files(names)}
    ours = [name for name in words if not _is_of_another_task(name, words)]
    if year is None and all(any(each in words[name] for name in ours) for each in YEARS):
        raise UserError(f"{root} has both 2014 and 2017, whose splits overlap. Choose one with --year.")
    other_years = set(YEARS) - {year} if year else set()
    splits = {name: photos.split_named_by(name) for name in ours if other_years.isdisjoint(words[name])}
    if not {"train", "val"} & set(splits.values()):  # With no other split, "test" may be a word, as in test_kitchen.
        splits = {name: "test" if "test" in name.lower().split("/")[:-1] else None for name in splits}
    return splits, len(words) - len(ours)


def parse(file: epath.Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except json.JSONDecodeError as error:
        raise UserError(f"{file} is not valid JSON, from line {error.lineno}, column {error.colno} on.") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not JSON in UTF-8. Export it again.") from error


def locator(root: epath.Path, file: str, names: Sequence[str], present: Container[str]) -> Callable[[str], str]:
    """Maps a photo's name in this file to its path under the root.

    Of the places where COCO and labelling tools put photos, the nearest that holds the most of them wins. Label Studio
    writes its own storage paths, of which only the last part holds.
    """
    home = posixpath.dirname(file)
    stem = posixpath.splitext(posixpath.basename(file))[0]
    named_splits = [word for word in re.split(r"[\W_]", stem) if word.lower() in photos.SPLIT_NAMES]
    subsets = [stem.split("_", 1)[-1], *named_splits]  # instances_train2017 -> train2017
    inner = [*subsets, *(f"images/{subset}" for subset in subsets), "", "images", "data", "img", "JPEGImages"]
    places = [posixpath.join(base, folder) for base in (home, posixpath.dirname(home), "") for folder in inner]

    def within(place: str, spell: Callable[[str], str]) -> Callable[[str], str]:
        return lambda name: posixpath.normpath(posixpath.join(place, spell(name)))

    def exists(path: str) -> bool:
        return path in present or (path.startswith(("/", "../")) and "\0" not in path and (root / path).exists())

    sample = names[:: len(names) // _SAMPLED + 1]
    candidates = [within(place, spell) for spell in (str, posixpath.basename, _unquoted) for place in places]
    beside_the_file = within(home, str)
    best = max(candidates, key=lambda locate: sum(exists(locate(name)) for name in sample))
    return best if any(exists(best(name)) for name in sample) else beside_the_file


def _unquoted(name: str) -> str:
    return posixpath.basename(urllib.parse.unquote(name))


def _json_files(names: Sequence[str]) -> list[str]:
    return [name for name in names if name.lower().endswith(".json")]


def _is_of_another_task(name: str, all_files: Container[str]) -> bool:
    folder, file = posixpath.split(name)
    task = _OTHER_TASK.fullmatch(file)
    return file.startswith("image_info") or bool(task and posixpath.join(folder, f"instances_{task[1]}") in all_files)
