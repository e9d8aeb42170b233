"""Grows a few COCO photos into a data set of any size."""

import itertools
import json
from pathlib import Path
from typing import Any


def replicate(source: Path, out: Path, photos: int, instances: int = 0) -> None:
    """Links the train photos over and over under new names, and keeps val as it is.

    With `instances`, further photos bring the instances file up to that many. They have no captions, so they
    are parsed but not stored.
    """
    (out / "annotations").mkdir(parents=True)
    (out / "train2017").mkdir()
    for name in ("val2017", "annotations/instances_val2017.json", "annotations/captions_val2017.json"):
        (out / name).symlink_to(source.resolve() / name)
    for task in ("instances", "captions"):
        content = json.loads((source / f"annotations/{task}_train2017.json").read_text())
        by_photo = {e["id"]: [a for a in content["annotations"] if a["image_id"] == e["id"]] for e in content["images"]}
        entries: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for number, entry in enumerate(itertools.cycle(sorted(content["images"], key=lambda e: e["id"])), 10**7):
            if len(entries) >= photos and (task == "captions" or len(annotations) >= instances):
                break
            entries.append(entry | {"id": number, "file_name": f"{number}.jpg"})
            annotations += [
                a | {"id": i, "image_id": number} for i, a in enumerate(by_photo[entry["id"]], len(annotations))
            ]
            if task == "captions":
                (out / f"train2017/{number}.jpg").symlink_to(source.resolve() / "train2017" / entry["file_name"])
        with (out / f"annotations/{task}_train2017.json").open("w") as file:
            file.write(json.dumps(content | {"images": entries, "annotations": annotations}, separators=(",", ":")))
