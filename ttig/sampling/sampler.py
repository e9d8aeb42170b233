"""The compiled programs behind `Model`. They take checked arrays of fixed shapes."""

import itertools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8, UInt32

from ttig import ops
from ttig.build import Painter
from ttig.models.blending import Areas
from ttig.runtime import cores, sharding
from ttig.structs import Generated, Noise, Params, Text, Words

Pixels = UInt8[Array, "H W 3"]

_GROUP = 8  # Pictures in one call, which share the cost of allocating its memory.
_MOST_THREADS = 4  # Each holds a picture's working memory.


class Scene(NamedTuple):
    segmentation: UInt8[Array, "H W"]
    words: Words
    seed: UInt32[Array, ""]
    truncation: Float[Array, ""]


class Work(NamedTuple):
    """What the generator did for one scene."""

    stages: list[UInt8[Array, "_ _ 3"]]  # Coarse to fine.
    attention: list[Float[Array, "_ _"]]  # Each word's map, from the finest layer that attends to the words.
    first_features: Float[Array, "_ _ C"]


class Sampler:
    def __init__(self, painter: Painter, text_encoder: Params, generator: Params) -> None:
        weights = jax.device_put((text_encoder, generator))

        def compiled(method: Callable[..., Any]) -> Callable[..., Any]:
            program = sharding.jit(lambda weights, *args: method(_Bound(painter, *weights), *args))
            return lambda *args: program(weights, *args)

        self._sample, self.trace = compiled(_Bound.sample), compiled(_Bound.trace)
        self.blend, self._between = compiled(_Bound.blend), compiled(_Bound.between)

    def sample(self, scenes: Sequence[Scene]) -> UInt8[np.ndarray, "B H W 3"]:
        """One picture at a time, so that any number runs without recompiling, and each rounds as it would alone."""

        def paint(group: Sequence[Scene]) -> np.ndarray:
            padding = [group[0]] * (_GROUP - len(group))
            stacked = jax.tree.map(lambda *fields: np.stack(fields), *group, *padding)
            return np.asarray(self._sample(stacked, len(group)))[: len(group)]

        size = min(math.ceil(len(scenes) / _threads()), _GROUP)
        return np.concatenate(_side_by_side(paint, list(itertools.batched(scenes, size, strict=False))))

    def between(self, start: Scene, end: Scene, frames: int) -> UInt8[np.ndarray, "frames H W 3"]:
        shares = list(np.linspace(0, 1, frames, dtype=np.float32))
        return np.stack(_side_by_side(lambda share: np.asarray(self._between(start, end, share)), shares))


def _threads() -> int:
    """One picture's operations are too small to keep several cores busy."""
    return min(cores.usable(), _MOST_THREADS) if jax.default_backend() == "cpu" else 1


def _side_by_side[Item](function: Callable[[Item], np.ndarray], items: Sequence[Item]) -> list[np.ndarray]:
    if len(items) == 1 or _threads() == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(_threads()) as pool:
        return list(pool.map(function, items))


class _Bound(NamedTuple):
    painter: Painter
    text_encoder: Params
    generator: Params

    def sample(self, scenes: Scene, count: Int[Array, ""]) -> UInt8[Array, "GROUP H W 3"]:
        """The first `count` of some stacked scenes."""

        def paint(index: Array, pictures: Array) -> Array:
            scene = jax.tree.map(lambda x: x[index], scenes)
            return pictures.at[index].set(self.trace(scene, graft=None).stages[-1])

        return jax.lax.fori_loop(0, count, paint, jnp.zeros((*scenes.segmentation.shape, 3), jnp.uint8))

    def trace(self, scene: Scene, graft: Float[Array, "_ _ C"] | None) -> Work:
        inputs = scene.segmentation[None], self._read([scene.words]), self._noise(scene)
        generated, recorded = self.painter.generator.apply(
            self.generator, *inputs, None if graft is None else graft[None], mutable="intermediates"
        )
        seen, stages = recorded["intermediates"], [ops.to_pixels(images[0]) for images in generated.images]
        (first_features,) = seen.pop("first_features")
        attentions = jax.tree.leaves(seen)  # One for each layer that attends to the words, if any does.
        attention = list(max(attentions, key=jnp.size)[0].transpose(2, 0, 1)) if attentions else []
        return Work(stages, attention, first_features[0].astype(jnp.float32))

    def blend(self, scene: Scene, areas: Areas, words: Sequence[Words]) -> Pixels:
        """The scene, except that each area follows its own words."""
        text = self._read([scene.words, *words])
        shared = scene.segmentation[None], self._noise(scene)
        segmentation, noise = jax.tree.map(lambda x: x.repeat(1 + len(words), axis=0), shared)
        return _last(self.painter.generator.bind(self.generator)(segmentation, text, noise, areas=areas))

    def between(self, start: Scene, end: Scene, share: Float[Array, ""]) -> Pixels:
        """A `share` of the way from one caption and seed to another."""

        def mix(a: Array, b: Array) -> Array:
            return (1 - share) * a + share * b

        # Every word of one caption moves to every word of the other. Attention ignores equal repeats of all words,
        # so the two ends are the captions' own pictures.
        words, sentences, word_masks = self._read([start.words, end.words])
        text = Text(
            words=mix(words[0, :, None], words[1]).reshape(1, -1, words.shape[-1]),
            sentence=mix(*sentences)[None],
            word_mask=jnp.outer(*word_masks).reshape(1, -1),
        )
        deviation = jnp.where(start.seed == end.seed, 1, jnp.hypot(1 - share, share))  # Of a mix of two draws.
        noise = jax.tree.map(lambda a, b: mix(a, b) / deviation, self._noise(start), self._noise(end))
        return _last(self.painter.generator.bind(self.generator)(start.segmentation[None], text, noise))

    def _read(self, captions: Sequence[Words]) -> Text:
        stacked = jax.tree.map(lambda *fields: jnp.stack(fields), *captions)
        return self.painter.text_encoder.bind({"params": self.text_encoder}).read(stacked)

    def _noise(self, scene: Scene) -> Noise:
        drawn = self.painter.generator.draw_noise(jax.random.key(scene.seed), 1)
        return jax.tree.map(lambda x: scene.truncation * x, drawn)


def _last(generated: Generated) -> Pixels:
    return ops.to_pixels(generated.images[-1][0])
