"""Scores every checkpoint of some runs against its training time.

    python -m benchmarks.recipes RUN... --data DATA --judge ENCODERS --json FILE --plot FILE

Checkpoints that FILE already has are not scored again. ResNet-50 gives a second opinion of each run's last two.
"""

import argparse
import dataclasses
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from etils import epath
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from benchmarks.second_opinion import ResNet
from ttig import config, hosts, images, memory, sharding
from ttig.data.pipeline import Pipeline
from ttig.data.schema import Prepared
from ttig.evaluation.classifier import Classifier
from ttig.evaluation.judge import Judge
from ttig.evaluation.scorer import Options, Scorer
from ttig.metrics import distributions
from ttig.storage import checkpoints, runs

PANELS = {"inception_kid": "KID ×1000 ↓", "r_precision": "R-precision ↑", "mask_iou": "Mask IoU ↑"}
_PROBE_BATCHES, _PROBE_BATCH_SIZE = 50, 10


def inception() -> Callable[[np.ndarray], np.ndarray]:
    classifier = Classifier.load(config.defaults().pretrained.inception)
    look, params = sharding.jit(classifier.features), jax.device_put(classifier.params)
    return lambda pictures: np.concatenate([look(params, picture[None]) for picture in pictures])


def kid_and_error(a: np.ndarray, b: np.ndarray) -> list[float]:
    """×1000. The deviation over random halves of both sets estimates the whole's standard error."""
    rng = np.random.default_rng(0)
    halves = [distributions.kid(*(rng.permutation(x)[: len(x) // 2] for x in (a, b))) for _ in range(100)]
    return [1000 * distributions.kid(a, b), 1000 * float(np.std(halves))]


def minutes(run: epath.Path, step: int, batch_size: int) -> float:
    """Of training up to `step`, from the logged speeds. They leave out starting and compiling."""
    events = EventAccumulator(str(run / "summaries"), {"tensors": 0}).Reload().Tensors("speed/images_per_second")
    rates = {event.step: float(make_ndarray(event.tensor_proto)) for event in events if event.step <= step}
    return float(np.sum(np.diff([0, *rates]) * batch_size / list(rates.values())) / 60)


def plot(scores: dict[str, Any], file: Path) -> None:
    figure, names = Figure((11, 3.2), layout="constrained"), sorted({run["config"] for run in scores.values()})
    for axes, (key, title) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        axes.set(title=title, xlabel="minutes of training")
        for run in scores.values():
            points = sorted(run["steps"].values(), key=lambda point: point["minutes"])
            values, *errors = np.array([point[key] for point in points]).reshape(len(points), -1).T
            style = {"color": f"C{names.index(run['config'])}", "fmt": "os"[run["seed"] % 2] + "-", "markersize": 4}
            label = f"{run['config']}, seed {run['seed']}"
            axes.errorbar([point["minutes"] for point in points], values, *errors, label=label, **style)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=epath.Path, nargs="+", metavar="RUN")
    for flag, kind in {"--data": epath.Path, "--judge": epath.Path, "--json": Path, "--plot": Path}.items():
        parser.add_argument(flag, type=kind, required=True)
    args = parser.parse_args()
    memory.allocate_on_the_calling_thread()
    hosts.cache_compilations()
    scores = json.loads(args.json.read_text()) if args.json.exists() else {}
    data, judge = Prepared.open(args.data), Judge.load(args.judge)
    first, count, look = runs.model_at(args.runs[0]), data.count("val"), inception()
    centred = config.from_dict(first.config.to_dict() | {"seed": 0})  # As the scorer draws its samples.
    pipeline = Pipeline(data, first.vocabulary, centred, _PROBE_BATCH_SIZE, 1)
    resnet = ResNet(pipeline.batches("train", stop=_PROBE_BATCHES, augment=False))
    (held_out,) = dataclasses.replace(pipeline, batch_size=count).batches("val", stop=1)
    photos, masks = np.asarray(held_out.image), np.asarray(held_out.segmentation)
    real_features, real = look(photos), resnet.judge(photos, masks)
    print(f"Real photos have a mask IoU of {real.mask_iou:.3f} by ResNet-50.")

    for run in args.runs:
        model, steps = runs.model_at(run), checkpoints.steps(run)
        settings, scorer = model.config, Scorer(model, data, judge, None, Options(batch_size=50), Pipeline)
        done = scores.setdefault(str(run), {"config": settings.name, "seed": settings.seed, "steps": {}})["steps"]
        for step in (step for step in reversed(steps) if str(step) not in done):
            with tempfile.TemporaryDirectory() as folder:
                found: dict[str, Any] = scorer.score(runs.generator_at(run, step).generator, epath.Path(folder))
                pictures = np.stack([np.asarray(images.read(file)) for file in sorted(Path(folder).iterdir())[:count]])
            found["inception_kid"] = kid_and_error(look(pictures), real_features)
            if step in steps[-2:]:
                opinion = resnet.judge(pictures, masks)
                found |= {"resnet_kid": kid_and_error(opinion.features, real.features), "resnet_iou": opinion.mask_iou}
            done[str(step)] = found | {"minutes": minutes(run, step, settings.train.batch_size)}
            args.json.write_text(json.dumps(scores, indent=2))
    plot(scores, args.plot)


if __name__ == "__main__":
    main()
