"""Times `coco`'s training step and sampling beside PyTorch's: python -m benchmarks.speed --json FILE.

It runs on one CPU or one GPU, and needs neither TensorFlow nor a network.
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
from ttig.training.planning import AbstractStep


def step_flops(config: configs.Config) -> float:
    """With plain convolutions, as `ttig plan` counts them."""
    return AbstractStep(config).flops(1)


def compare(batch_size: int, device: dict[str, Any], args: argparse.Namespace) -> dict[str, Any]:
    flags = [*args.overrides, f"--config.train.batch_size={batch_size}"]
    config, fast = configs.load("coco", flags), configs.load("coco_fast", flags)
    rates, repeats, trains = device["matmul_flops"], args.repeats, not args.sampling_only
    bfloat16 = rates["bfloat16"] > rates["float32"]

    def measure(name: str, function: Any, settings: configs.Config, **options: bool) -> contenders.Timings:
        timings = alone(functools.partial(function, **options), settings, repeats)
        print(name, json.dumps(timings), flush=True)
        return timings

    def ours(name: str, settings: configs.Config) -> contenders.Timings:
        timings = measure(name, contenders.ours_training, settings) if trains else {}
        return timings | measure(name, contenders.ours_sampling, settings)

    sides = {
        "ours": ours("ours", config),
        "ours_fast": ours("ours_fast", fast),
        "torch_eager": measure("torch_eager", contenders.pytorch, config, trains=trains),
    }
    tuned = {"trains": trains, "tuned": True, "bfloat16": bfloat16}
    tunings = {
        name: measure(name, contenders.pytorch, config, **tuned, compiled=name == "torch_compiled")
        for name in args.tunings
    }
    report: dict[str, Any] = {}
    for work in sides["ours"]:
        best = min(tunings, key=lambda name: tunings[name][work]["s"])
        figures = {side: timings[work] for side, timings in sides.items()} | {"torch_tuned": tunings[best][work]}
        report[work] = {f"{side}_{key}": value for side, found in figures.items() for key, value in found.items()}
        report[work]["torch_tuned_as"] = f"{best}, {'bfloat16' if bfloat16 else 'float32'}"

    precision = alone(functools.partial(build.precision, training=True), config)
    if trains:
        flops, step = alone(step_flops, config), report["train_step"]
        step |= {
            "batch_size": batch_size,
            "flops": flops,
            "ours_matmul_share": flops / step["ours_s"] / rates[precision],
        }
    return report | {"ours_precision": precision}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--json", type=Path, required=True, help="the report to write")
    parser.add_argument("--batch-sizes", type=int, nargs="+", help="from 8 up (default: 8 on a CPU, else 32 and 64)")
    parser.add_argument("--repeats", type=int, default=3, help="timed calls, after one that is not (default: 3)")
    parser.add_argument("--sampling-only", action="store_true", help="leave the training step out")
    tunings = ["torch_uncompiled", "torch_compiled"]
    parser.add_argument("--tunings", nargs="+", choices=tunings, default=tunings, help="the fastest counts as tuned")
    args, overrides = parser.parse_known_args()
    args.overrides = overrides
    args.json.parent.mkdir(parents=True, exist_ok=True)

    device = alone(contenders.device_rates) | {"cores": len(os.sched_getaffinity(0))}
    report = {"device": device, "versions": {name: importlib.metadata.version(name) for name in ("jax", "torch")}}
    first, *others = args.batch_sizes or ([8] if device["backend"] == "cpu" else [32, 64])
    for batch_size in [first] if args.sampling_only else [first, *others]:
        found = compare(batch_size, device, args)
        report |= found if batch_size == first else {f"train_step_batch{batch_size}": found["train_step"]}
        args.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
