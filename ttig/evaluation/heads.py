"""Fits the mask probe and R-precision's judge, in one pass of a frozen network over real training photos."""

import copy
import dataclasses
from typing import TYPE_CHECKING

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from ttig.evaluation import examples
from ttig.evaluation.fitted_judge import FittedJudge
from ttig.runtime import sharding
from ttig.segmentation import probe
from ttig.segmentation.features import FeatureNetwork
from ttig.structs import Params

if TYPE_CHECKING:
    from ttig.data.pipeline import Pipeline

_PHOTOS_AT_ONCE = 8  # On each device.


def fit(network: FeatureNetwork, pipeline: "Pipeline", mesh: Mesh, photos: int) -> Params:
    """Returns "probe" and "judge". Neither depends on the evaluation's seed."""

    def look(_: Params, params: Params, batch: tuple[Array, Array, Array]) -> tuple[Array, probe.Sums]:
        pixels, masks, counts = batch
        with jax.default_matmul_precision("highest"):
            seen = network.look(params, pixels)
            return seen.overall, probe.sums(seen.cells, masks, counts)

    config = copy.deepcopy(pipeline.config)
    config.seed = 0
    pipeline = dataclasses.replace(pipeline, config=config, batch_size=_PHOTOS_AT_ONCE * mesh.size)
    compiled, params = sharding.jit_over(mesh, look), sharding.put(network.params, sharding.replicated(mesh))
    features, total = [], probe.Sums._make((np.float64(0), np.float64(0)))
    for batch, numbers, _ in examples.numbered(pipeline, mesh, "train", photos, "training photos, to fit the judges"):
        inputs = sharding.put_batch(mesh, (batch.image, batch.segmentation, numbers < photos))
        overall, sums = jax.device_get(compiled({}, params, inputs))
        features.append(overall)
        total = jax.tree.map(np.add, total, sums)
    judge = FittedJudge.fit(np.concatenate(features)[:photos], list(pipeline.all_captions("train", photos)))
    return {"probe": probe.fit(total, photos), "judge": judge.as_arrays()}
