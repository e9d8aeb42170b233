"""Scores every checkpoint of some runs against its training time.

    python -m benchmarks.recipes RUN... --data DATA --judge ENCODERS --json FILE --plot FILE

Checkpoints that FILE already has are not scored again.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import jax
import numpy as np
import safetensors.torch
import torch
import torchvision
from etils import epath
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from ttig import config, hosts, images, memory, sharding
from ttig.data.pipeline import Pipeline
from ttig.data.schema import Prepared
from ttig.evaluation.classifier import Classifier
from ttig.evaluation.judge import Judge
from ttig.evaluation.scorer import Options, Scorer
from ttig.metrics import distributions
from ttig.storage import checkpoints, runs

Network = Callable[[np.ndarray], np.ndarray]

PANELS = {"inception_kid": "KID ×1000 ↓", "r_precision": "R-precision ↑", "mask_iou": "Mask IoU ↑"}


def inception() -> Network:
    classifier = Classifier.load(config.defaults().pretrained.inception)
    look, params = sharding.jit(classifier.features), jax.device_put(classifier.params)
    return lambda pictures: np.concatenate([look(params, picture[None]) for picture in pictures])


def resnet() -> Network:
    """A second opinion, from a network that no recipe trains against."""
    network = torchvision.models.resnet50().eval().requires_grad_(False)
    file = huggingface_hub.hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
    network.load_state_dict(safetensors.torch.load_file(file))
    network.fc = torch.nn.Identity()
    prepare = torchvision.models.ResNet50_Weights.IMAGENET1K_V1.transforms(resize_size=224)
    return lambda pictures: torch.cat(
        [network(prepare(x)) for x in torch.tensor(pictures).movedim(-1, 1).split(8)]
    ).numpy()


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
    networks, real, count = {"inception": inception(), "resnet": resnet()}, {}, data.count("val")

    for run in args.runs:
        model, steps = runs.model_at(run), checkpoints.steps(run)
        settings, scorer = model.config, Scorer(model, data, judge, None, Options(batch_size=50), Pipeline)
        (photos,) = Pipeline(data, model.vocabulary, settings, count, 1).batches("val", stop=1)
        done = scores.setdefault(str(run), {"config": settings.name, "seed": settings.seed, "steps": {}})["steps"]
        for step in (step for step in steps if str(step) not in done):
            with tempfile.TemporaryDirectory() as folder:
                found: dict[str, Any] = scorer.score(runs.generator_at(run, step).generator, epath.Path(folder))
                pictures = np.stack([np.asarray(images.read(file)) for file in sorted(Path(folder).iterdir())[:count]])
            for name in list(networks)[: 1 + (step == settings.train.steps)]:
                if name not in real:
                    real[name] = networks[name](np.asarray(photos.image))
                found[f"{name}_kid"] = kid_and_error(networks[name](pictures), real[name])
            done[str(step)] = found | {"minutes": minutes(run, step, settings.train.batch_size)}
            args.json.write_text(json.dumps(scores, indent=2))
    plot(scores, args.plot)


if __name__ == "__main__":
    main()
