"""Times `ttig prepare coco` and the input pipeline: python -m benchmarks.data --source COCO_SAMPLE."""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.processes import alone, peak_gb
from benchmarks.replicate import replicate

BATCH_SIZE = 32
TIMED_BATCHES = 100
ROUNDS = 3


def time_prepare(source: Path, out: Path) -> dict[str, float]:
    """The whole command, imports included."""
    start = time.perf_counter()
    from ttig.cli.main import main

    with contextlib.redirect_stdout(sys.stderr):
        if main(["prepare", "coco", "--source", str(source), "--out", str(out)]):
            raise RuntimeError("prepare failed")
    seconds = time.perf_counter() - start
    photos = sum(split["images"] for split in json.loads((out / "report.json").read_text())["splits"].values())
    return {"seconds": seconds, "photos_per_second": photos / seconds, "peak_gb": peak_gb()}


def time_ours(folder: Path) -> dict[str, float]:
    from etils import epath

    from ttig import config
    from ttig.data.pipeline import Pipeline
    from ttig.data.schema import Prepared

    data = Prepared.open(epath.Path(folder))
    pipeline = Pipeline(data, data.vocabulary, config.load("coco"), BATCH_SIZE, max_words=12)
    results = {"examples_per_second": _rate(pipeline.batches("train"))}
    for step in (0, 1_000_000):
        start = time.perf_counter()
        list(pipeline.batches("train", step, step + 1))
        results[f"first_batch_at_{step}_s"] = time.perf_counter() - start
    return results


def stored_pairs(folder: Path) -> list[tuple[bytes, bytes]]:
    from etils import epath

    from ttig.data.schema import Example, Prepared

    examples = map(Example.parse, Prepared.open(epath.Path(folder)).records("train"))
    return [(example.image, example.segmentation) for example in examples]


def time_torch(stored: list[tuple[bytes, bytes]]) -> dict[str, float]:
    from benchmarks.torch_loader import loader

    multiprocessing.set_start_method("fork", force=True)  # As in a user's script; `alone` has set "spawn".
    return {"examples_per_second": _rate(iter(loader(stored, BATCH_SIZE)))}


def _rate(batches: Iterator[Any]) -> float:
    list(itertools.islice(batches, 10))
    start = time.perf_counter()
    count = sum(1 for _ in itertools.islice(batches, TIMED_BATCHES))
    return count * BATCH_SIZE / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, required=True, help="a few real-sized photos in COCO 2017's layout")
    source = parser.parse_args().source
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for name, size in {"2000": (2_000, 0), "20000": (20_000, 0), "860000_instances": (2_000, 860_000)}.items():
            alone(replicate, source, root / name, *size)
            results[f"prepare_{name}"] = alone(time_prepare, root / name, root / f"{name}_data")
        stored = alone(stored_pairs, root / "2000_data")
        rounds = [(alone(time_ours, root / "2000_data"), alone(time_torch, stored)) for _ in range(ROUNDS)]
    for name, runs in zip(("pipeline", "torch_loader"), zip(*rounds, strict=True), strict=True):
        results[name] = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
