"""Times each command and Python call with `flowers`, the first time and later: python -m benchmarks.interfaces."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from huggingface_hub.constants import HF_HOME
from PIL import ExifTags, Image, ImageDraw

import ttig
from benchmarks.processes import alone

type Timings = dict[str, dict[str, float]]

_MANY = 1_000
_REPEATS, _LONGEST_REPEATS = 5, 8.0  # Later calls stop at this count, or after so many seconds.
_RED, _BLUE = "a flower with red petals", "a flower with blue petals"
_ONE = f"--mask mask.png --caption '{_RED}'"
_COMMANDS = {
    "sample": f"sample {_ONE} --out out.png",
    "sample, many": "sample --manifest many.csv --out many",
    "edit": f"edit {_ONE} --new-caption '{_BLUE}' --out out.png",
    "compose": f"compose --part mask.png '{_RED}' --setting 'green leaves' --out out.png",
    "interpolate": f"interpolate {_ONE} --to-seed 1 --out out.gif",
    "interpolate, many": f"interpolate {_ONE} --to-seed 1 --frames {_MANY} --out out.gif",
    "segment": "segment --photo photo.jpg --out out.png",
    "repaint": f"repaint --photo photo.jpg --caption '{_BLUE}' --out out.jpg",
}


def write_inputs(folder: Path) -> None:
    """The photo is a painted flower, enlarged to 12 megapixels and stored on its side, as a phone does."""
    mask = Image.new("L", (512, 512))
    ImageDraw.Draw(mask).ellipse((70, 90, 440, 420), fill=255)
    mask.save(folder / "mask.png")
    rows = (f"mask.png,{_RED} and {number} leaves,{number}\n" for number in range(_MANY))
    (folder / "many.csv").write_text("mask,caption,seed\n" + "".join(rows))
    model, exif = ttig.load(), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo = Image.fromarray(model.generate(mask, _RED))
    photo.resize((4000, 3000)).save(folder / "photo.jpg", quality=92, exif=exif)
    model.segment(photo)  # Its download is not to be timed.


def first_and_later(call: Callable[[], object]) -> dict[str, float]:
    seconds: list[float] = []
    while len(seconds) <= _REPEATS and sum(seconds[1:]) < _LONGEST_REPEATS:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return {"first_s": seconds[0], "later_s": statistics.median(seconds[1:])}


def time_commands(folder: Path) -> Timings:
    """Each begins with no compiled program in its cache."""
    timings = {}
    for number, (name, line) in enumerate(_COMMANDS.items()):
        caches = {"XDG_CACHE_HOME": str(folder / f"cache{number}"), "HF_HOME": HF_HOME}
        command = [sys.executable, "-m", "ttig", *shlex.split(line), "--overwrite"]
        run = partial(subprocess.run, command, cwd=folder, env=os.environ | caches, capture_output=True, check=True)
        timings[name] = first_and_later(run)
    return timings


def time_calls(folder: Path) -> Timings:
    """In one process, so a call finds compiled what the calls before it have used."""
    timings = {"load": first_and_later(ttig.load)}
    model, mask, photo = ttig.load(), folder / "mask.png", folder / "photo.jpg"
    calls = {
        "generate": partial(model.generate, mask, _RED),
        "generate, many": partial(model.generate, mask, _RED, range(_MANY)),
        "edit": partial(model.edit, mask, _RED, _BLUE),
        "compose": partial(model.compose, [(mask, _RED)], "green leaves"),
        "interpolate": partial(model.interpolate, mask, _RED, (0, 1)),
        "interpolate, many": partial(model.interpolate, mask, _RED, (0, 1), _MANY),
        "segment": partial(model.segment, photo),
        "repaint": partial(model.repaint, photo, _BLUE),
    }
    return timings | {name: first_and_later(call) for name, call in calls.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        alone(write_inputs, folder := Path(scratch))
        print(json.dumps({"commands": time_commands(folder), "python": alone(time_calls, folder)}, indent=2))


if __name__ == "__main__":
    main()
