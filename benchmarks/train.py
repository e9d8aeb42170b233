"""Trains for a given time where there is a GPU, but no TensorFlow and no network.

    python -m benchmarks.train --arrays DIR --config photos128 --seconds 400 --out MODEL

The model's generator is in half precision. Score it where the data set is.
"""

import argparse
import itertools
import time
from typing import Any

import jax
import numpy as np
from etils import epath

from benchmarks.arrays import Arrays
from ttig import build
from ttig import config as configs
from ttig.runtime import memory, sharding
from ttig.storage import runs
from ttig.storage.exported import Exported
from ttig.training.state import Frozen
from ttig.training.step import Gan

_REPORTS = 10


def train(config: configs.Config, data: Arrays, seconds: float) -> Exported:
    """The cooldown follows the clock, which starts once the step is compiled."""
    settings, mesh, encoders = config.train, sharding.make_mesh(1), data.encoders
    gan = Gan(config, build.networks(config, encoders.vocabulary.size, training=True))
    frozen = jax.device_put(Frozen(encoders.text_encoder, encoders.image_encoder | data.backbone, vgg={}))
    batches = data.batches(config)
    calibration = list(itertools.islice(batches, settings.calibration_batches))
    advance = sharding.jit(gan.advance, donate_argnums=0)
    state, terms = jax.block_until_ready(advance(sharding.jit(gan.initial_state)(), frozen, next(batches), 1.0))
    memory.keep_freed_blocks()
    start, reported = time.perf_counter(), 0
    while (done := (time.perf_counter() - start) / seconds) < 1:
        batch, pace = next(batches), min(1.0, (1 - done) / settings.cooldown) if settings.cooldown else 1.0
        before = terms
        state, terms = advance(state, frozen, batch, pace)
        jax.block_until_ready(before)  # Stays one step ahead of the device.
        if done * _REPORTS >= reported + 1:
            reported += 1
            totals = {name: round(float(value), 3) for name, value in terms.items() if name.endswith("total")}
            print(f"{done:.0%}: step {int(state.step):,}, {totals}", flush=True)
    settings.steps = int(state.step)
    print(f"{settings.steps * settings.batch_size / seconds:,.0f} images/s on {jax.devices()[0].device_kind}.")
    ema: Any = jax.device_get(gan.calibrator(mesh, frozen)(calibration, state).ema)
    halved = ema | {"params": jax.tree.map(np.float16, ema["params"])}
    return runs.Recipe(config, [], encoders).model(runs.Snapshot(settings.steps, halved))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--arrays", type=epath.Path, required=True, help="a folder written by benchmarks.arrays")
    parser.add_argument("--config", default="photos128", help="override its settings with --config.KEY=VALUE")
    parser.add_argument("--seconds", type=float, default=400, help="of training (default: 400)")
    parser.add_argument("--out", type=epath.Path, required=True, help="a new folder for the model")
    args, overrides = parser.parse_known_args()
    memory.allocate_on_the_calling_thread()
    config = configs.load(args.config, overrides)
    train(config, Arrays(args.arrays, config), args.seconds).save(args.out)


if __name__ == "__main__":
    main()
