"""Compares the paper's recipe, ours, and ours with each of the paper's ideas switched, at equal training times.

    python -m benchmarks.ablations --data DATA --workdir DIR --minutes 10

Rerun it to resume. Any --config.KEY=VALUE goes to every run.
"""

import argparse
import math
import statistics
import subprocess
import sys
from collections.abc import Sequence

from etils import epath

from ttig import config as configs
from ttig.errors import UserError
from ttig.storage import folders, loss_table

RECIPES = {name: f"ablation:photos,{name}" for name in ("full", "no_pos", "concat", "patch", "structure")}
RECIPES["paper"] = "coco_small"

_TIMED_STEPS = 40
_LOGS_WHILE_TIMING = 4  # The first is slow, and is not counted.
_CHECKPOINTS = 5  # Of the two recipes whose curves are compared.


def ttig(*words: object) -> None:
    """Each command has a process of its own, as it would for a user."""
    if status := subprocess.run([sys.executable, "-P", "-m", "ttig", *map(str, words)]).returncode:
        sys.exit(status)


class Experiment:
    def __init__(self, data: epath.Path, workdir: epath.Path, overrides: Sequence[str]) -> None:
        self._data, self._workdir = data, workdir
        ours = configs.load(RECIPES["full"], overrides)
        # All are cropped and scored alike, or their scores would not compare.
        alike = configs.flatten({"data": ours.data.to_dict(), "evaluate": ours.evaluate.to_dict()})
        alike["cpu_devices"] = ours.cpu_devices
        self._overrides = [*(f"--config.{key}={value}" for key, value in alike.items()), *overrides]

    def run(self, name: str, seed: int, minutes: float, scoring: Sequence[object]) -> epath.Path:
        steps = max(round(60 * minutes / self._seconds_per_step(name)), 1)
        every = math.ceil(steps / _CHECKPOINTS) if name in ("full", "paper") else steps
        folder = self._workdir / f"{name}-{seed}"
        self._train(name, seed, folder, {"steps": steps, "checkpoint_every": every})
        ttig("evaluate", "--workdir", folder, "--watch", *scoring)
        return folder

    def _seconds_per_step(self, name: str) -> float:
        """It is measured once, so that every seed takes as many steps."""
        folder, logs = self._workdir / "timing" / name, _TIMED_STEPS // _LOGS_WHILE_TIMING
        self._train(name, 0, folder, {"steps": _TIMED_STEPS, "checkpoint_every": _TIMED_STEPS, "log_every": logs})
        rate = statistics.median(row["speed/images_per_second"] for row in loss_table.read(folder)[1:])
        return configs.load(RECIPES[name], self._overrides).train.batch_size / rate

    def _train(self, name: str, seed: int, folder: epath.Path, settings: dict[str, int]) -> None:
        encoders = self._workdir / "encoders" / f"{name if name in ('paper', 'no_pos') else 'full'}-{seed}"
        shared = ["--data", self._data, "--config", RECIPES[name], *self._overrides, f"--config.seed={seed}"]
        ttig("pretrain", *shared, "--workdir", encoders)
        schedule = [f"--config.train.{key}={value}" for key, value in settings.items()]
        ttig("train", *shared, *schedule, "--encoders", encoders, "--workdir", folder)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=epath.Path, required=True, help="a folder written by `ttig prepare`")
    parser.add_argument("--workdir", type=epath.Path, required=True, help="where the runs go")
    parser.add_argument("--minutes", type=float, default=10, help="of each GAN's training (default: 10)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1], help="(default: 0 1)")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES), help="(default: all)")
    parser.add_argument("--inception", default="none", help="as for `ttig evaluate` (default: none)")
    args, overrides = parser.parse_known_args(argv)
    _require_the_same_plan(args.workdir, {"minutes": args.minutes, "overrides": overrides})
    experiment = Experiment(args.data, args.workdir, overrides)
    scoring = ["--inception", args.inception]
    runs = [experiment.run(name, seed, args.minutes, scoring) for seed in args.seeds for name in args.recipes]
    ttig("compare", *runs, "--out", args.workdir / "curves.png", "--overwrite")


def _require_the_same_plan(workdir: epath.Path, plan: dict[str, object]) -> None:
    """Runs that went on with other minutes would have cooled down twice."""
    file = workdir / "plan.json"
    if file.exists() and (earlier := folders.read_json(file)) != plan:
        raise UserError(f"{workdir} was begun with {earlier}. Give the same, or name a new --workdir.")
    workdir.mkdir(parents=True, exist_ok=True)
    folders.write_json(file, plan)


if __name__ == "__main__":
    main()
