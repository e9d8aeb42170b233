"""Asks the frozen MiniLM what words mean."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import tokenizers
from jaxtyping import Float

from ttig.models.text_encoders import bert
from ttig.runtime import sharding
from ttig.storage import folders
from ttig.storage.importers import pretrained

NETWORK = "minilm"

_MAX_PIECES = 8  # With the two that mark the ends. A longer word loses its last pieces.


class Language:
    def __init__(self, source: str, hashes: Mapping[str, str] | None = None) -> None:
        """`hashes` are as for `pretrained.load`."""
        params = pretrained.load(source, NETWORK, hashes)
        self.digest, self._params = folders.digest(params), jax.device_put(params)
        tokenizer: Any = tokenizers.Tokenizer.from_file(str(pretrained.locate(source, NETWORK, bert.TOKENIZER)))
        # From 1.0 on it must be compiled. transformers, which many users have beside ttig, needs an earlier version.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self._apply = sharding.jit(bert.MiniLm().apply)

    def meanings(self, words: Sequence[str], at_once: int = 128) -> Float[np.ndarray, "N 384"]:
        """A unit vector for each word, read alone."""
        pieces = np.array([self._pieces(word) for word in words], np.int32).reshape(-1, _MAX_PIECES)
        padded = np.pad(pieces, ((0, -len(pieces) % at_once), (0, 0)), mode="edge")
        with jax.default_matmul_precision("highest"):  # So that a word gets the same vector on any device.
            chunks = [
                self._apply({"params": self._params}, chunk) for chunk in padded.reshape(-1, at_once, _MAX_PIECES)
            ]
        return np.concatenate([np.zeros((0, bert.WIDTH), np.float32), *chunks])[: len(words)]

    def _pieces(self, word: str) -> list[int]:
        *pieces, end = (piece for piece in self._tokenizer.encode(word).ids if piece != bert.PADDING_PIECE)
        kept = [*pieces[: _MAX_PIECES - 1], end]
        return kept + [bert.PADDING_PIECE] * (_MAX_PIECES - len(kept))
