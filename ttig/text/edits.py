"""Changes one word about a caption's object, to see what else changes in the picture."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from ttig.text.vocabulary import Vocabulary

_COLOURS = ("red", "blue", "yellow", "purple", "white", "orange", "green", "pink", "black", "brown")


class ObjectEdits:
    def __init__(self, vocabulary: Vocabulary, classes: Sequence[str]) -> None:
        def ids(words: Sequence[str]) -> list[int]:
            return [vocabulary[word] for word in dict.fromkeys(words) if word in vocabulary]

        nouns = [word for name in classes for word in name.lower().split()[-1:] if word not in _COLOURS]
        self._colours = ids(_COLOURS)
        self._nouns = ids([noun + ending for ending in ("", "s", "es") for noun in nouns])
        self._replacements = ids(nouns)

    def apply(self, word_ids: Int[np.ndarray, " T"], turn: int) -> Int[np.ndarray, " T"]:
        """Swaps the colour that precedes a class's name, or else that name. With neither, nothing changes.

        Consecutive values of `turn` go through all the alternatives.
        """
        names = np.isin(word_ids, self._nouns)
        coloured = np.isin(word_ids[:-1], self._colours) & names[1:]
        places, choices = (coloured, self._colours) if coloured.any() else (names, self._replacements)
        edited = np.array(word_ids)
        if places.any() and (others := [word for word in choices if word != word_ids[places.argmax()]]):
            edited[places.argmax()] = others[turn % len(others)]
        return edited
