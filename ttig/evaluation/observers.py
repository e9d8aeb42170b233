"""What the devices work out about each picture, for the scores to read."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, UInt8

from ttig import ops
from ttig.errors import UserError
from ttig.evaluation import segmentation
from ttig.evaluation.classifier import Classifier
from ttig.evaluation.judge import Judge
from ttig.runtime import sharding
from ttig.structs import Params

NAMES = ("pixels", "objects", "inception", "judge", "found_objects", "true_objects")


class Observers:
    def __init__(
        self, mesh: Mesh, classifier: Classifier | None, judge: Judge, segmenter: Callable[[], Params]
    ) -> None:
        """`segmenter` gets that network's weights, which may mean training it."""
        self._mesh, self._classifier, self._judge, self._segmenter = mesh, classifier, judge, segmenter
        self._programs: dict[frozenset[str], Any] = {}

    def observe(
        self, names: Collection[str], pixels: UInt8[Array, "B H W 3"], masks: UInt8[Array, "B H W"]
    ) -> dict[str, Array]:
        """Every host gets the whole batch's. A network runs only if it is named."""
        wanted = frozenset(names)
        if unknown := wanted - set(NAMES):
            raise UserError(f"A score reads {min(unknown)!r}. It may read: {', '.join(NAMES)}.")
        if wanted not in self._programs:
            self._programs[wanted] = sharding.jit_over(self._mesh, functools.partial(self._on_devices, wanted))
        return self._programs[wanted]({}, self._weights, (pixels, masks))

    def _on_devices(
        self, wanted: Collection[str], _: Params, weights: Params, batch: tuple[Array, Array]
    ) -> dict[str, Array]:
        pixels, masks = batch
        with jax.default_matmul_precision("highest"):  # Accelerators would round to bfloat16 or TF32.
            no_features = jnp.zeros((len(pixels), 0))
            seen = {
                "pixels": pixels,
                "objects": masks > 0,
                "inception": self._classifier.features(weights["inception"], pixels)
                if self._classifier
                else no_features,
                "judge": self._judge.look(weights["judge"], ops.from_pixels(pixels), ops.objects_of(masks)),
                "found_objects": segmentation.found_objects(weights["segmenter"], pixels),
                "true_objects": segmentation.true_objects(masks),
            }
        return {name: seen[name] for name in wanted}

    @functools.cached_property
    def _weights(self) -> Params:
        inception = self._classifier.params if self._classifier else {}
        weights = {"inception": inception, "judge": self._judge.image_encoder, "segmenter": self._segmenter()}
        return sharding.put(weights, sharding.replicated(self._mesh))
