"""Masks a photo at its own size. The probe says roughly where the objects are, and their colours place the edges."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8
from PIL import Image, ImageFilter

from ttig import config as configs
from ttig.runtime import sharding
from ttig.segmentation import probe
from ttig.segmentation.features import FeatureNetwork, Features
from ttig.storage.probes import Probe
from ttig.structs import Params

_EDGE_SIDE = 1024  # The long side at which edges are placed, at most.
_LEVELS = 16  # Of each channel, in the histograms of colours.
_SURE = 0.4  # Beyond this evidence, a pixel counts towards its side's histogram.
_REACH = 5  # How far from a sure object colours count, in the probe's pixels.
_COLOUR_SAY = 0.6  # The most evidence that a pixel's colour can overrule.


class Segmenter:
    def __init__(self, network: FeatureNetwork, params: Params) -> None:
        def evidence(weights: tuple[Params, Params], pixels: UInt8[Array, "1 S S 3"]) -> Float[Array, "1 _ _"]:
            return probe.evidence(weights[1], _look(network, weights[0], pixels).cells)

        self.params, self._side = params, network.input_size
        self._evidence = functools.partial(sharding.jit(evidence), jax.device_put((network.params, params)))

    @classmethod
    def load(cls, config: configs.Config, stored: Probe) -> "Segmenter":
        return cls(FeatureNetwork.named(config, stored.network, stored.input_size, stored.digest), stored.params)

    @classmethod
    def fit(cls, network: FeatureNetwork, examples: Sequence[tuple[Image.Image, Image.Image]]) -> "Segmenter":
        """Learns from photos with their class ids. A few will do, as each is also seen turned and mirrored."""

        def sums(params: Params, pixels: UInt8[Array, "8 S S 3"], ids: UInt8[Array, "8 S S"]) -> probe.Sums:
            return probe.sums(_look(network, params, pixels).cells, ids, jnp.ones(len(ids), bool))

        compiled = functools.partial(sharding.jit(sums), jax.device_put(network.params))
        total = probe.Sums._make((np.float64(0), np.float64(0)))
        for photo, ids in examples:
            targets = np.asarray(ids.resize((probe.LARGEST_SIDE,) * 2, Image.Resampling.NEAREST))
            found = compiled(_eight_ways(_squared(photo, network.input_size)), _eight_ways(targets))
            total = jax.tree.map(np.add, total, jax.device_get(found))
        return cls(network, probe.fit(total, len(examples)))

    def __call__(self, photo: Image.Image) -> Bool[np.ndarray, "H W"]:
        small = photo.reduce(-(-max(photo.size) // _EDGE_SIDE))
        found = np.asarray(self._evidence(_squared(small, self._side)[None]))[0]
        rough = _resized(found, small.size)
        # Far from any sure object, a petal's colour is more likely a highlight on a leaf.
        is_near = Image.fromarray(found > _SURE).convert("L").filter(ImageFilter.MaxFilter(2 * _REACH + 1))
        say = _COLOUR_SAY * _resized(np.asarray(is_near, np.float32) / 255, small.size)
        evidence = rough + say * _evidence_of_colours(small, rough)
        as_bytes = (128 + 127 * evidence.clip(-1, 1)).astype(np.uint8)  # A quarter of the memory, once enlarged.
        return _resized(as_bytes, photo.size) >= 128


def _look(network: FeatureNetwork, params: Params, pixels: UInt8[Array, "B S S 3"]) -> Features:
    with jax.default_matmul_precision("highest"):  # So that every device finds the same mask.
        return network.look(params, pixels)


def _evidence_of_colours(photo: Image.Image, rough: Float[np.ndarray, "H W"]) -> Float[np.ndarray, "H W"]:
    """From −1 for a colour that only this photo's background has, to 1 for one that only its objects have."""
    bins = np.ravel_multi_index(tuple(np.moveaxis(np.asarray(photo) // (256 // _LEVELS), -1, 0)), (_LEVELS,) * 3)
    counts = [np.bincount(bins[part], minlength=_LEVELS**3) for part in (rough > _SURE, rough < -_SURE)]
    objects, background = (count / np.maximum(count.sum(), 1) for count in counts)
    shares = (objects + 1e-4) / (objects + background + 2e-4)
    smoothed = Image.fromarray(np.uint8(255 * shares)[bins]).filter(ImageFilter.GaussianBlur(max(photo.size) / 500))
    return np.asarray(smoothed) / np.float32(127.5) - 1


def _squared(photo: Image.Image, side: int) -> UInt8[np.ndarray, "side side 3"]:
    """Stretched, which the network minds less than padding."""
    return np.asarray(photo.resize((side, side), Image.Resampling.BICUBIC))


def _eight_ways(picture: np.ndarray) -> np.ndarray:
    return np.stack([np.rot90(side, turns) for side in (picture, picture[:, ::-1]) for turns in range(4)])


def _resized(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(values).resize(size, Image.Resampling.BILINEAR))
