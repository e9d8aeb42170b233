"""Paints the samples of an evaluation, and measures how they respond to edits."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int, UInt8

from ttig import build, ops
from ttig.evaluation.examples import Numbered
from ttig.metrics import masked
from ttig.runtime import sharding
from ttig.storage.runs import Recipe
from ttig.structs import Noise, Params
from ttig.text.edits import ColourWords, ObjectEdits

CHANGES = ("edit_inside", "edit_outside", "background_change", "diversity")
RECOLOURED = "recoloured_pixels"
VARIED_SAMPLES = 1_000  # Only so many are painted again with changes.

type Pixels = UInt8[Array, "B H W 3"]


class _Request(NamedTuple):
    """NumPy arrays on the host, as a `Batch` is."""

    segmentation: UInt8[Array, "B H W"]
    word_ids: Int[Array, "B T"]
    noise_id: Int[Array, " B"]  # Fixes a sample's noise, whichever batch it falls in.


class Samples:
    """Serves every checkpoint that was trained with one recipe."""

    def __init__(self, recipe: Recipe, classes: Sequence[str], mesh: Mesh, seed: int) -> None:
        """`classes` are the data set's, whose names the edits look for."""
        vocabulary = recipe.encoders.vocabulary
        self._painter = build.painter(build.in_float32(recipe.config), vocabulary.size, len(recipe.classes))
        self._edits, self._mesh, self._seed = ObjectEdits(vocabulary, classes), mesh, seed
        self._text_encoder = sharding.put(recipe.encoders.text_encoder, sharding.replicated(mesh))
        self._compiled = sharding.jit_over(mesh, self._paint_on_devices, split=True)
        self._to_every_host = sharding.jit(lambda pixels: pixels, out_shardings=sharding.replicated(mesh))
        self._compare = sharding.jit(changes, out_shardings=sharding.replicated(mesh))

    def paint(self, generator: Params, examples: Numbered) -> Pixels:
        return self._paint(generator, _request(examples))

    def variants(self, generator: Params, examples: Numbered, painted: Pixels, colours: ColourWords) -> dict[str, Any]:
        """Paints the samples again: with the object's word edited, no object, other noise, and another colour."""
        if examples.span.start >= VARIED_SAMPLES:
            unmeasured = np.full(len(examples.span), np.nan, np.float32)
            return {RECOLOURED: np.zeros(painted.shape, np.uint8), **dict.fromkeys(CHANGES, unmeasured)}
        plain = _request(examples)
        edited_words = _changed_words(examples, self._edits.apply)
        recoloured = self._paint(generator, plain._replace(word_ids=_changed_words(examples, colours.apply)))
        edited = self._paint(generator, plain._replace(word_ids=edited_words))
        emptied = self._paint(generator, plain._replace(segmentation=0 * plain.segmentation))
        reseeded = self._paint(generator, plain._replace(noise_id=-1 - plain.noise_id))  # No sample's own is negative.
        facts = plain.segmentation > 0, (edited_words != plain.word_ids).any(axis=1), examples.numbers < VARIED_SAMPLES
        measured = self._compare(painted, edited, emptied, reseeded, *sharding.put_batch(self._mesh, facts))
        return measured | {RECOLOURED: self._to_every_host(recoloured)}

    def _paint(self, generator: Params, request: _Request) -> Pixels:
        return self._compiled(generator, self._text_encoder, sharding.put_batch(self._mesh, request))

    def _paint_on_devices(self, generator: Params, text_encoder: Params, request: _Request) -> Pixels:
        def noise_of(noise_id: Array) -> Noise:
            drawn = self._painter.generator.draw_noise(jax.random.fold_in(jax.random.key(self._seed), noise_id), 1)
            return jax.tree.map(lambda x: x[0], drawn)

        noise = jax.vmap(noise_of)(request.noise_id)
        with jax.default_matmul_precision("highest"):  # So that every device scores the same pictures.
            text = self._painter.text_encoder.bind({"params": text_encoder})(request.word_ids)
            return ops.to_pixels(self._painter.generator.bind(generator)(request.segmentation, text, noise).images[-1])


def changes(
    plain: Pixels,
    edited: Pixels,
    emptied: Pixels,
    reseeded: Pixels,
    objects: Bool[Array, "B H W"],
    was_edited: Bool[Array, " B"],
    counts: Bool[Array, " B"],
) -> dict[str, Float[Array, " B"]]:
    """NaN for a sample to which a measure does not apply."""
    has_both = counts & objects.any(axis=(1, 2)) & ~objects.all(axis=(1, 2))
    editable = (has_both & was_edited)[:, None, None]
    return {
        "edit_inside": masked.change(plain, edited, objects & editable),
        "edit_outside": masked.change(plain, edited, ~objects & editable),
        "background_change": masked.change(emptied, plain, ~objects & has_both[:, None, None]),
        "diversity": masked.change(plain, reseeded, jnp.broadcast_to(counts[:, None, None], objects.shape)),
    }


def _changed_words(examples: Numbered, change: Callable[[np.ndarray, int], np.ndarray]) -> Any:
    return np.stack(list(map(change, np.asarray(examples.batch.word_ids), examples.numbers.tolist())))


def _request(examples: Numbered) -> _Request:
    return _Request(examples.batch.segmentation, examples.batch.word_ids, examples.numbers)
