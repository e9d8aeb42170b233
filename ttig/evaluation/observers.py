"""What the devices work out about each picture, for the scores to read."""

import dataclasses
import functools
from collections.abc import Collection
from typing import Any

import jax
from jax.sharding import Mesh
from jaxtyping import Array, UInt8

from ttig.evaluation.classifier import Classifier
from ttig.evaluation.fitted_judge import FittedJudge
from ttig.evaluation.judge import Judge
from ttig.runtime import sharding
from ttig.segmentation import probe
from ttig.segmentation.features import FeatureNetwork
from ttig.structs import Params

OF_FEATURES = ("features", "found_objects", "true_objects")  # What only the feature network gives.
NAMES = ("pixels", "objects", *OF_FEATURES, "inception", "judge")


@dataclasses.dataclass
class Observers:
    """Any network may be absent, and then so is what it would see."""

    mesh: Mesh
    classifier: Classifier | None
    network: FeatureNetwork | None
    probe: Params  # Empty without the network.
    judge: Judge | FittedJudge | None
    _programs: dict[frozenset[str], Any] = dataclasses.field(default_factory=dict, init=False)

    @property
    def absent(self) -> set[str]:
        needs: dict[str, object] = {"inception": self.classifier, "judge": self.judge}
        needs |= dict.fromkeys(OF_FEATURES, self.network)
        return {name for name, network in needs.items() if network is None}

    def observe(
        self, names: Collection[str], pixels: UInt8[Array, "B H W 3"], masks: UInt8[Array, "B H W"]
    ) -> dict[str, Array]:
        """Every host gets the whole batch's. A network runs only if something that it sees is named."""
        wanted = frozenset(names)
        if wanted not in self._programs:
            self._programs[wanted] = sharding.jit_over(self.mesh, functools.partial(self._on_devices, wanted))
        return self._programs[wanted]({}, self._weights, (pixels, masks))

    def _on_devices(
        self, wanted: Collection[str], _: Params, weights: Params, batch: tuple[Array, Array]
    ) -> dict[str, Array]:
        pixels, masks = batch
        seen = {"pixels": pixels, "objects": masks > 0}
        with jax.default_matmul_precision("highest"):  # Accelerators would round to bfloat16 or TF32.
            features = self.network.look(weights["network"], pixels) if self.network else None
            if features:
                seen["features"] = features.overall
                seen["found_objects"] = probe.found_objects(weights["probe"], features.cells)
                seen["true_objects"] = probe.true_objects(masks)
            if self.classifier:
                seen["inception"] = self.classifier.features(weights["inception"], pixels)
            if self.judge:
                seen["judge"] = self.judge.look(weights["judge"], pixels, masks, features)
        return {name: value for name, value in seen.items() if name in wanted}

    @functools.cached_property
    def _weights(self) -> Params:
        weights = {
            "inception": self.classifier.params if self.classifier else {},
            "network": self.network.params if self.network else {},
            "probe": self.probe,
            "judge": self.judge.image_encoder if self.judge else {},
        }
        return sharding.put(weights, sharding.replicated(self.mesh))
