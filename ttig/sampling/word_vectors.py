"""Looks up a model's vector for each word of a caption."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from ttig.models.text_encoders.lexicon import Lexicon
from ttig.storage.exported import Exported
from ttig.structs import Words

if TYPE_CHECKING:
    from ttig.storage.importers.pretrained import Language

_REMEMBERED_WORDS = 10_000


class WordVectors:
    """The model holds those of its training words. Only a new word makes it fetch its tower."""

    def __init__(self, model: Exported) -> None:
        self._model, self._table = model, np.asarray(model.text_encoder["embedding"]["embedding"])
        self.takes_new_words = "lexicon" in model.text_encoder
        self._guess = functools.lru_cache(_REMEMBERED_WORDS)(self._guess_afresh)

    def __call__(self, words: Sequence[str]) -> Words:
        """Cut or padded to the model's number of words."""
        vocabulary, length = self._model.vocabulary, self._model.config.train.max_words
        vectors = np.zeros((length, self._table.shape[1]), np.float32)
        for place, word in enumerate(words[:length]):
            vectors[place] = self._table[vocabulary[word]] if word in vocabulary else self._guess(word)
        return Words._make((vectors, np.arange(length) < len(words)))

    def _guess_afresh(self, word: str) -> Float[np.ndarray, " E"]:
        return Lexicon(**self._model.text_encoder["lexicon"]).guess(self._language.meanings([word]))[0]

    @functools.cached_property
    def _language(self) -> "Language":
        from ttig.storage.importers import pretrained  # Here, as most captions do without its slow imports.

        network = self._model.config.text.encoder
        return pretrained.language(pretrained.source_of(self._model.config, network), network, self._model.towers)
