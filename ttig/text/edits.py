"""Changes a caption's words about its object, to see what changes in the picture."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from jaxtyping import Int

from ttig.text.vocabulary import Vocabulary

COLOURS = ("red", "blue", "yellow", "purple", "white", "orange", "green", "pink", "black", "brown")
_RARE_COLOUR = 0.03  # As a share of the captions that name one colour. A model is not asked for such a one.


class ObjectEdits:
    def __init__(self, vocabulary: Vocabulary, classes: Sequence[str]) -> None:
        def ids(words: Sequence[str]) -> list[int]:
            return [vocabulary[word] for word in dict.fromkeys(words) if word in vocabulary]

        nouns = [word for name in classes for word in name.lower().split()[-1:] if word not in COLOURS]
        self._colours = ids(COLOURS)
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


class ColourWords:
    """The colours in a list of captions, and which to put in their place.

    Both come from the captions as typed, so that every model is asked for the same colours.
    """

    def __init__(self, vocabulary: Vocabulary, texts: Sequence[str], word_ids: Sequence[Int[np.ndarray, " T"]]) -> None:
        self._ids = {colour: vocabulary[colour] for colour in COLOURS if colour in vocabulary}
        found = [set(re.findall(r"\w+", text.lower())).intersection(COLOURS) for text in texts]
        # A caption's only colour is most likely its object's. So those are the colours that objects have.
        self.named = [min(colours) if len(colours) == 1 else None for colours in found]
        counts = Counter(filter(None, self.named))
        palette = [colour for colour in COLOURS if counts[colour] > _RARE_COLOUR * counts.total()]
        self.replacements: list[str | None] = []
        for turn, (colours, its_ids) in enumerate(zip(found, word_ids, strict=True)):
            wanted = _another(colours, palette, turn)
            can_be_asked = wanted in self._ids and np.isin(its_ids, list(self._ids.values())).any()
            self.replacements.append(wanted if can_be_asked else None)

    def apply(self, word_ids: Int[np.ndarray, " T"], number: int) -> Int[np.ndarray, " T"]:
        """Turns every colour of that caption into its replacement, if it has one."""
        colour = self.replacements[number] if number < len(self.replacements) else None
        if not colour:
            return word_ids
        return np.where(np.isin(word_ids, list(self._ids.values())), self._ids[colour], word_ids)


def _another(own: Collection[str], palette: Sequence[str], turn: int) -> str | None:
    others = [colour for colour in palette if colour not in own]
    return others[turn % len(others)] if own and others else None
