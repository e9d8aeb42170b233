"""Trains the paper's recipe and the fast one for equal times, and scores both.

    python -m benchmarks.race --arrays DIR --out OUT

It is sized for ten minutes of one GPU, at 128 px, and needs no TensorFlow. OUT gets the models and scores.json.
"""

import argparse
import itertools
import math
import time
from collections.abc import Iterator
from typing import Any

import jax
from etils import epath

from benchmarks.arrays import ArrayPipeline, Arrays
from ttig import build, memory, sharding
from ttig import config as configs
from ttig.evaluation.classifier import Classifier
from ttig.evaluation.judge import Judge
from ttig.evaluation.scorer import Options, Scorer
from ttig.storage import folders, pretrained
from ttig.storage.encoders import Encoders
from ttig.storage.exported import Exported
from ttig.training.pretrain_step import Damsm
from ttig.training.state import Frozen
from ttig.training.step import Gan

RECIPES = ("coco_small", "coco_small_fast")
_AT_128_PX = ("generator.image_size=128", "image_encoder.inception_size=139", "train.batch_size=32")


def pretrain(config: configs.Config, data: Arrays) -> Encoders:
    settings, mesh = config.pretrain, sharding.make_mesh(1)
    damsm = Damsm(config, build.networks(config, data.vocabulary.size), data.count("train"))
    state, frozen = sharding.jit(damsm.initial_state)(), jax.device_put(pretrained.frozen_backbone(config))
    step = sharding.jit_step(mesh, damsm.step, sharding.replicated(mesh))
    pipeline = ArrayPipeline(data, data.vocabulary, config, settings.batch_size, settings.max_words)
    for batch in pipeline.batches("train", stop=settings.steps):
        state, _ = step(state, frozen, batch)
    text, image = jax.device_get((state.text_encoder.params, state.image_encoder.params))
    return Encoders(config, data.tagger, data.vocabulary, text, image, settings.steps, retrieval=math.nan, ancestors=[])


def train(config: configs.Config, data: Arrays, encoders: Encoders, laps: list[float]) -> Iterator[Exported]:
    """Yields the model after each further lap of so many seconds. Compiling does not count."""
    settings, mesh = config.train, sharding.make_mesh(1)
    gan = Gan(config, build.networks(config, data.vocabulary.size))
    frozen = jax.device_put(Frozen.load(config, encoders))
    batches = ArrayPipeline(data, data.vocabulary, config, settings.batch_size, settings.max_words).batches("train")
    calibrate = gan.calibrator(mesh, frozen, list(itertools.islice(batches, settings.calibration_batches)))
    step = sharding.jit_step(mesh, gan.step, sharding.replicated(mesh))
    state = sharding.jit(gan.initial_state, out_shardings=sharding.replicated(mesh))()
    state, _ = jax.block_until_ready(step(state, frozen, next(batches)))
    memory.keep_freed_blocks()
    for seconds in laps:
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            batch = next(batches)
            state, _ = step(jax.block_until_ready(state), frozen, batch)
        ema = jax.device_get(calibrate(state).ema)
        yield Exported(config, int(state.step), [], data.tagger, data.vocabulary, encoders.text_encoder, ema)


def score(out: epath.Path, data: Any, inception: str) -> dict[str, Any]:
    judge, scores = Judge.load(out / "encoders"), {}
    classifier = Classifier.unless_none(inception)
    for recipe in RECIPES:
        models = {folder.name: Exported.load(folder) for folder in sorted((out / recipe).iterdir())}
        scorer = Scorer(next(iter(models.values())), data, judge, classifier, Options(), ArrayPipeline)
        scores[recipe] = {name: {"step": m.step, **scorer.score(m.generator)} for name, m in models.items()}
    return scores | {"real": scorer.real_scores, "protocol": scorer.protocol}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--arrays", type=epath.Path, required=True, help="a folder written by benchmarks.arrays")
    parser.add_argument("--out", type=epath.Path, required=True, help="if it holds models, they are only scored")
    parser.add_argument("--seconds", type=int, default=100, help="of training for each recipe (default: 100)")
    parser.add_argument("--inception", default=configs.defaults().pretrained.inception, help="as for `ttig evaluate`")
    args, overrides = parser.parse_known_args()
    memory.allocate_on_the_calling_thread()
    recipes = [configs.load(name, [*(f"--config.{x}" for x in _AT_128_PX), *overrides]) for name in RECIPES]
    data = Arrays(args.arrays, round(recipes[0].generator.image_size * recipes[0].data.zoom))
    if not (args.out / "encoders").exists():
        with folders.creating(args.out) as draft:
            encoders = pretrain(recipes[0], data)
            encoders.save(draft / "encoders")
            for config in recipes:
                laps = [args.seconds / 5, args.seconds * 4 / 5]
                for seconds, model in zip(itertools.accumulate(laps), train(config, data, encoders, laps), strict=True):
                    model.save(draft / config.name / f"{seconds:06.1f}s")
    folders.write_json(args.out / "scores.json", score(args.out, data, args.inception), indent=2)
    print((args.out / "scores.json").read_text())


if __name__ == "__main__":
    main()
