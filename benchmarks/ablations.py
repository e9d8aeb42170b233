"""Compares the paper's recipe, ours, and ours with each of the paper's ideas switched, at equal training times.

    python -m benchmarks.ablations --data DATA --workdir DIR --steps 1000

Rerun it to resume. Any --config.KEY=VALUE goes to every run.
"""

import argparse
import math
import subprocess
import sys
from collections.abc import Sequence

from etils import epath

from benchmarks import turns
from ttig import config as configs
from ttig.errors import UserError
from ttig.runtime import startup
from ttig.storage import checkpoints, folders, results

RECIPES = {name: f"ablation:photos,{name}" for name in ("full", "no_pos", "concat", "patch", "structure", "paper")}

_CHECKPOINTS = {"full": 10, "paper": 3}  # Of the two recipes that race. The others have one.


def ttig(*words: object) -> None:
    """Each command has a process of its own, as it would for a user."""
    if status := subprocess.run([sys.executable, "-P", "-m", "ttig", *map(str, words)]).returncode:
        sys.exit(status)


class Experiment:
    def __init__(self, data: epath.Path, workdir: epath.Path, overrides: Sequence[str], scoring: Sequence[str]) -> None:
        self._data, self._workdir, self._scoring = data, workdir, scoring
        ours = configs.load(RECIPES["full"], overrides)
        # All are cropped and scored alike, or their scores would not compare.
        alike = configs.flatten({"data": ours.data.to_dict(), "evaluate": ours.evaluate.to_dict()})
        alike["cpu_devices"] = ours.cpu_devices
        self._overrides = [*(f"--config.{key}={value}" for key, value in alike.items()), *overrides]

    def run(self, name: str, seed: int, steps_of_full: int) -> epath.Path:
        steps = steps_of_full if name == "full" else max(round(steps_of_full / self._relative_time(name)), 1)
        every = math.ceil(steps / _CHECKPOINTS.get(name, 1))
        folder = self._workdir / f"{name}-{seed}"
        self._train(name, seed, folder, {"steps": steps, "checkpoint_every": every, "keep_every": every})
        self._distance(folder, steps)
        return folder

    def race(self, ours: epath.Path, papers: epath.Path) -> str:
        """How many times sooner our run reaches the best FD of the paper's. It scores no more steps than it must."""
        our_steps, their_steps = checkpoints.steps(ours), checkpoints.steps(papers)
        best, best_step = min((self._distance(papers, step), step) for step in their_steps)
        for step in our_steps:
            if self._distance(ours, step) <= best:
                sooner = (best_step / their_steps[-1]) / (step / our_steps[-1])
                return f"{ours.name} passes {papers.name}'s best FD, {best:.0f}, at least {sooner:.1f} times sooner."
        return f"{ours.name} never reaches {papers.name}'s best FD, {best:.0f}."

    def _distance(self, folder: epath.Path, step: int) -> float:
        """Scores the step, unless an earlier call has."""
        if all(line["step"] != step for line in results.read(folder)):
            ttig("evaluate", "--workdir", folder, "--step", step, *self._scoring)
        return next(line["scores"]["fd"] for line in results.read(folder) if line["step"] == step)

    def _relative_time(self, name: str) -> float:
        """Of a step, over one of `full`. It is measured once, so that every seed takes as many steps."""
        file = self._workdir / "times.json"
        if not file.exists():
            startup.start_jax()
            times = turns.relative_times([configs.load(recipe, self._overrides) for recipe in RECIPES.values()])
            folders.write_json(file, dict(zip(RECIPES, times, strict=True)))
        return folders.read_json(file)[name]

    def _train(self, name: str, seed: int, folder: epath.Path, settings: dict[str, int]) -> None:
        """Seeds share their encoders, and so do the recipes that differ only in the GAN."""
        encoders = self._workdir / "encoders" / (name if name in ("paper", "no_pos") else "full")
        shared = ["--data", self._data, "--config", RECIPES[name], *self._overrides]
        ttig("pretrain", *shared, "--workdir", encoders)
        schedule = [f"--config.train.{key}={value}" for key, value in settings.items()]
        ttig("train", *shared, *schedule, f"--config.seed={seed}", "--encoders", encoders, "--workdir", folder)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=epath.Path, required=True, help="a folder written by `ttig prepare`")
    parser.add_argument("--workdir", type=epath.Path, required=True, help="where the runs go")
    parser.add_argument("--steps", type=int, default=1000, help="of full; the others train as long (default: 1000)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1], help="(default: 0 1)")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES), help="(default: all)")
    parser.add_argument("--split", default="val", help="the photos to score on (default: val)")
    parser.add_argument("--inception", default="none", help="as for `ttig evaluate` (default: none)")
    args, overrides = parser.parse_known_args(argv)
    scoring = ["--split", args.split, "--inception", args.inception]
    _require_the_same_plan(args.workdir, {"steps": args.steps, "overrides": overrides, "scoring": scoring})
    experiment = Experiment(args.data, args.workdir, overrides, scoring)
    runs = {(name, seed): experiment.run(name, seed, args.steps) for seed in args.seeds for name in args.recipes}
    racing_seeds = args.seeds if {"full", "paper"} <= set(args.recipes) else []
    races = [experiment.race(runs["full", seed], runs["paper", seed]) for seed in racing_seeds]
    ttig("compare", *runs.values(), "--split", args.split, "--out", args.workdir / "curves.png", "--overwrite")
    print(*races, sep="\n")


def _require_the_same_plan(workdir: epath.Path, plan: dict[str, object]) -> None:
    """Runs that went on with other steps would have cooled down twice."""
    file = workdir / "plan.json"
    if file.exists() and (earlier := folders.read_json(file)) != plan:
        raise UserError(f"{workdir} was begun with {earlier}. Give the same, or name a new --workdir.")
    workdir.mkdir(parents=True, exist_ok=True)
    folders.write_json(file, plan)


if __name__ == "__main__":
    main()
