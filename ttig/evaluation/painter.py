"""Generates the samples of an evaluation, and measures how they respond to edits."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, UInt8

from ttig import build, ops
from ttig.evaluation.tally import Scores
from ttig.metrics import masked
from ttig.runtime import sharding
from ttig.storage.exported import Exported
from ttig.structs import Batch, Params
from ttig.text.edits import ObjectEdits


class Painter:
    """Serves every checkpoint of one run. Batches hold this host's rows, with each sample's number as `image_id`."""

    def __init__(self, model: Exported, classes: Sequence[str], mesh: Mesh, seed: int) -> None:
        self._networks = build.networks(model.config, model.vocabulary.size, len(model.classes))
        self._edits, self._mesh, self._seed = ObjectEdits(model.vocabulary, classes), mesh, seed
        self._text_encoder = sharding.put(model.text_encoder, sharding.replicated(mesh))
        self._paint = sharding.jit_over(mesh, self._paint_batch, split=True)
        self._compare = sharding.jit(_changes, out_shardings=sharding.replicated(mesh))

    def paint(self, generator: Params, batch: Batch) -> UInt8[Array, "B H W 3"]:
        without_photos = batch._replace(image=batch.image[:, :0])
        return self._paint(generator, self._text_encoder, sharding.put_batch(self._mesh, without_photos))

    def responses(self, generator: Params, batches: Iterable[Batch], count: int) -> Scores:
        """Paints the first samples again: with the object's word edited, with no object, and with other noise."""
        measured = []
        for batch in batches:
            pairs = zip(np.asarray(batch.word_ids), batch.image_id.tolist(), strict=True)
            words: Any = np.stack([self._edits.apply(word_ids, number) for word_ids, number in pairs])
            variants = (
                batch,
                batch._replace(word_ids=words),
                batch._replace(segmentation=0 * batch.segmentation),
                batch._replace(image_id=-1 - batch.image_id),
            )
            facts = sharding.put_batch(self._mesh, (batch.segmentation > 0, (words != batch.word_ids).any(axis=1)))
            measured.append(jax.device_get(self._compare(*(self.paint(generator, each) for each in variants), *facts)))
        scores = {name: _mean(np.concatenate([each[name] for each in measured])[:count]) for name in measured[0]}
        inside, outside = scores["edit_inside"], scores["edit_outside"]
        return scores | {"leak": outside / inside if inside and outside is not None else None}

    def _paint_batch(self, generator: Params, text_encoder: Params, batch: Batch) -> UInt8[Array, "B H W 3"]:
        network = self._networks.generator

        def noise_of(number: Array) -> Params:  # A sample's noise does not depend on the batch that it falls in.
            drawn = network.draw_noise(jax.random.fold_in(jax.random.key(self._seed), number), 1)
            return jax.tree.map(lambda x: x[0], drawn)

        text = self._networks.text_encoder.bind({"params": text_encoder})(batch.word_ids)
        generated = network.bind(generator)(batch.segmentation, text, jax.vmap(noise_of)(batch.image_id))
        return ops.to_pixels(generated.images[-1])


def _changes(
    plain: Array, edited: Array, emptied: Array, reseeded: Array, objects: Array, was_edited: Array
) -> dict[str, Float[Array, " B"]]:
    """NaN for a sample to which a measure does not apply."""
    has_both = (objects.any(axis=(1, 2)) & ~objects.all(axis=(1, 2)))[:, None, None]
    editable = has_both & was_edited[:, None, None]
    return {
        "edit_inside": masked.change(plain, edited, objects & editable),
        "edit_outside": masked.change(plain, edited, ~objects & editable),
        "background_change": masked.change(emptied, plain, ~objects & has_both),
        "diversity": masked.change(plain, reseeded, objects | True),
    }


def _mean(values: np.ndarray) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values, dtype=np.float64))
