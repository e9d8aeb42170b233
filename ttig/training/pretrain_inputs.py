"""What pre-training reads: photos at every step, or their features from a cache, and the weights that stay fixed."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh

from ttig.build import Networks
from ttig.config import Config
from ttig.data.pipeline import Pipeline
from ttig.models import variation
from ttig.models.image_encoder import ObjectEncoder
from ttig.models.text_encoders import TEXT_ENCODERS, lexicon
from ttig.runtime import hosts, sharding
from ttig.storage import folders
from ttig.storage.encoders import Encoders
from ttig.storage.importers import pretrained
from ttig.storage.importers.pretrained import Language
from ttig.structs import Batch, Params
from ttig.training.feature_cache import FeatureCache, Split
from ttig.training.pretrain_step import Fixed

_VARIATION_PAIRS = 12_000  # Evenly spaced captions, with their photos.


class Towers(NamedTuple):
    """The pretrained networks that a config names."""

    backbone: Params  # As `pretrained.frozen_backbone` returns it.
    language: Language | None
    hashes: dict[str, str]

    @classmethod
    def load(cls, config: Config, expected: Mapping[str, str]) -> "Towers":
        """`expected` has the hashes that any of them must have."""
        text, hashes = config.text.encoder, {}
        if backbone := pretrained.frozen_backbone(config, expected):
            hashes[config.image_encoder.backbone] = folders.digest(backbone)
        language = pretrained.language(config.pretrained[text], text, expected) if TEXT_ENCODERS[text].tower else None
        if language:
            hashes[text] = language.digest
        return cls(backbone, language, hashes)


@dataclasses.dataclass(frozen=True)
class Inputs:
    training: Callable[[int], Iterator[Batch]]  # This host's rows, from a given step on.
    held_out: Callable[[int], Iterator[Batch]]  # Its rows of so many batches.
    fixed: Fixed
    networks: Networks
    cached: Split | None = None  # The training photos.

    @classmethod
    def prepare(
        cls, networks: Networks, towers: Towers, parent: Encoders | None, mesh: Mesh, pipeline: Pipeline
    ) -> "Inputs":
        if not isinstance(networks.image_encoder, ObjectEncoder):
            return cls(
                training=functools.partial(pipeline.batches, "train"),
                held_out=functools.partial(pipeline.batches, "val", 0),
                fixed=Fixed({}, towers.backbone),
                networks=networks,
            )
        cache = FeatureCache(networks.image_encoder, towers.backbone, mesh, pipeline)
        train, val = cache.compute("train"), cache.compute("val")
        inherited = parent.image_encoder if parent else {}  # Its head expects features on its own scale.
        statistics = {name: inherited.get(name, measured) for name, measured in train.statistics.items()}
        words = hosts.on_lead(lambda: _word_vectors(towers.language, parent, pipeline, train))
        return cls(
            training=functools.partial(train.shuffled, pipeline),
            held_out=functools.partial(val.in_turn, pipeline),
            fixed=Fixed(words, statistics),
            networks=networks,
            cached=train,
        )

    def to_store(self, text_encoder: Params, image_encoder: Params) -> tuple[Params, Params]:
        """Adds the fixed weights, and those that follow from the learnt ones. A pretrained backbone is left out."""
        statistics = {name: layer for name, layer in self.fixed.image_encoder.items() if name != "backbone"}
        text_encoder, image_encoder = text_encoder | self.fixed.text_encoder, image_encoder | statistics
        if self.cached and self.networks.variation:
            image_encoder["variation"] = _fit_variation(self.networks, text_encoder, self.cached)
        return text_encoder, image_encoder


def _fit_variation(networks: Networks, text_encoder: Params, train: Split) -> Params:
    """It is never inherited, as it must look like noise on these photos."""
    assert networks.variation
    captions = np.linspace(0, len(train.photo) - 1, min(len(train.photo), _VARIATION_PAIRS)).astype(int)
    text = sharding.jit(networks.text_encoder.apply)({"params": text_encoder}, train.word_ids[captions])
    pooled = train.features[train.photo[captions]]
    return variation.fit(pooled, np.asarray(text.sentence), train.map_deviations(), networks.variation.width)


def _word_vectors(language: Language | None, parent: Encoders | None, pipeline: Pipeline, train: Split) -> Params:
    """A parent's words keep their vectors, and its lexicon guesses those of the new ones."""
    if not language:
        return {}
    words, width = pipeline.vocabulary.words, pipeline.config.text.embedding_width
    if parent:
        known, found = parent.text_encoder["embedding"]["embedding"], lexicon.Lexicon(**parent.text_encoder["lexicon"])
        vectors = found.guess(language.meanings(words[len(parent.vocabulary.words) :]))
    else:
        known = np.zeros((1, width), np.float32)  # For padding.
        photos, features = train.by_word(pipeline.vocabulary.size)
        found, vectors = lexicon.fit(language.meanings(words), photos[1:], features[1:], width)
    return {"embedding": {"embedding": np.vstack([known, vectors])}, "lexicon": found._asdict()}
