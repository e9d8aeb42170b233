"""Times the training step and sampling beside PyTorch's: python -m benchmarks.speed --json FILE.

It runs on one CPU or one GPU, and needs neither TensorFlow nor a network. `coco`'s figures are at the top of the
report, and each other recipe's under its name.
"""

import argparse
import functools
import importlib.metadata
import json
import os
from pathlib import Path
from typing import Any

from benchmarks import contenders
from benchmarks.processes import alone
from ttig import build
from ttig import config as configs
from ttig.runtime import cores
from ttig.training.planning import AbstractStep

# Every side's process starts with these, so that glibc keeps freed memory for it.
_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
_BATCH_SIZES = {"coco": {"cpu": 8, "gpu": 32}, "photos128": {"cpu": 16, "gpu": 32}}
_TUNINGS = ("torch_uncompiled", "torch_compiled")


def step_flops(config: configs.Config) -> float:
    """With plain convolutions, as `ttig plan` counts them."""
    return AbstractStep(config).flops(1)


def compare(config: configs.Config, rates: dict[str, float], args: argparse.Namespace) -> dict[str, Any]:
    trains, bfloat16 = not args.sampling_only, rates["bfloat16"] > rates["float32"]

    def measure(name: str, function: Any, **options: bool) -> contenders.Timings:
        timings = alone(functools.partial(function, **options), config, args.repeats)
        print(config.name, name, json.dumps(timings), flush=True)
        return timings

    ours = (measure("ours", contenders.ours_training) if trains else {}) | measure("ours", contenders.ours_sampling)
    eager = measure("torch_eager", contenders.pytorch, trains=trains)
    tuned = {"trains": trains, "tuned": True, "bfloat16": bfloat16}
    tunings = {
        name: measure(name, contenders.pytorch, **tuned, compiled=name == "torch_compiled") for name in args.tunings
    }
    tunings = {f"{name}, {'bfloat16' if bfloat16 else 'float32'}": timings for name, timings in tunings.items()}
    tunings["torch_eager, float32"] = eager

    report: dict[str, Any] = {"ours_precision": alone(functools.partial(build.precision, training=True), config)}
    for work in ours:
        best = min(tunings, key=lambda name: tunings[name][work]["s"])
        sides = {"ours": ours[work], "torch_eager": eager[work], "torch_tuned": tunings[best][work]}
        report[work] = {f"{side}_{key}": value for side, found in sides.items() for key, value in found.items()}
        report[work]["torch_tuned_as"] = best
    if trains:
        flops, step = alone(step_flops, config), report["train_step"]
        share = flops / step["ours_s"] / rates[report["ours_precision"]]
        step |= {"batch_size": config.train.batch_size, "flops": flops, "ours_matmul_share": share}
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--json", type=Path, required=True, help="the report to write")
    parser.add_argument("--recipes", nargs="+", choices=_BATCH_SIZES, default=list(_BATCH_SIZES), help="(default: all)")
    parser.add_argument("--batch-sizes", type=int, nargs="+", help="from 8 up (default: 8 or 16 on a CPU, else 32)")
    parser.add_argument("--repeats", type=int, default=3, help="timed calls, after one that is not (default: 3)")
    parser.add_argument("--sampling-only", action="store_true", help="leave the training step out")
    parser.add_argument("--tunings", nargs="+", choices=_TUNINGS, default=_TUNINGS, help="the fastest counts as tuned")
    args, overrides = parser.parse_known_args()
    args.json.parent.mkdir(parents=True, exist_ok=True)
    os.environ.update(_ALLOCATOR)

    device = alone(contenders.device_rates) | {"cores": cores.usable()}
    report = {"device": device, "versions": {name: importlib.metadata.version(name) for name in ("jax", "torch")}}
    for recipe in args.recipes:
        section = report if recipe == "coco" else report.setdefault(recipe, {})
        first, *others = args.batch_sizes or [_BATCH_SIZES[recipe][device["backend"]]]
        for batch_size in [first] if args.sampling_only else [first, *others]:
            config = configs.load(recipe, [*overrides, f"--config.train.batch_size={batch_size}"])
            found = compare(config, device["matmul_flops"], args)
            section |= found if batch_size == first else {f"train_step_batch{batch_size}": found["train_step"]}
            args.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
