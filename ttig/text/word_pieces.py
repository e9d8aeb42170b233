"""Cuts words into the pieces that a pretrained language model reads."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import tokenizers
from jaxtyping import Int

PADDING_PIECE = 0
_MAX_PIECES = 8  # With the two that mark the ends. A longer word loses its last pieces.


class WordPieces:
    def __init__(self, file: os.PathLike[str]) -> None:
        tokenizer: Any = tokenizers.Tokenizer.from_file(os.fspath(file))
        # From 1.0 on it must be compiled. transformers, which many users have beside ttig, needs an earlier version.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    def __call__(self, words: Sequence[str]) -> Int[np.ndarray, "N 8"]:
        ids = np.full((len(words), _MAX_PIECES), PADDING_PIECE, np.int32)
        for row, word in enumerate(words):
            *pieces, end = (piece for piece in self._tokenizer.encode(word).ids if piece != PADDING_PIECE)
            kept = [*pieces[: _MAX_PIECES - 1], end]
            ids[row, : len(kept)] = kept
        return ids
