"""Chooses the words that the text encoder sees, and numbers them."""

import dataclasses
import enum
from collections.abc import Iterable

import numpy as np
from jaxtyping import Int

from ttig.structs import PADDING_ID
from ttig.text.tagging import Tagged


class Fate(enum.StrEnum):
    KEPT = "kept"
    NEW = "new"  # Kept, though no training caption had it.
    FILTERED = "filtered"
    UNKNOWN = "unknown"
    CUT_OFF = "cut off"


@dataclasses.dataclass(frozen=True)
class Reading:
    """What became of each word of a caption."""

    words: list[tuple[str, Fate]]
    word_ids: Int[np.ndarray, " T"]  # New words have none.

    @property
    def used(self) -> list[str]:
        """The words that the model gets."""
        return [word for word, fate in self.words if fate in (Fate.KEPT, Fate.NEW)]

    def having(self, fate: Fate | str) -> list[str]:
        return [word for word, its_fate in self.words if its_fate == fate]

    def __str__(self) -> str:
        return "; ".join(f"{fate}: {' '.join(words)}" for fate in Fate if (words := self.having(fate)))


class Vocabulary:
    """Every word of the training captions, kept by the filter or not, so that one serves every ablation."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(words)
        self._ids = {word: number for number, word in enumerate(self.words, start=PADDING_ID + 1)}

    def __contains__(self, word: object) -> bool:
        return word in self._ids

    def __getitem__(self, word: str) -> int:
        return self._ids[word]

    @property
    def size(self) -> int:
        """The number of ids, padding included."""
        return len(self.words) + 1

    def extended(self, words: Iterable[str]) -> "Vocabulary":
        """Adds the new words at the end, so that every old word keeps its id."""
        return Vocabulary([*self.words, *(word for word in words if word not in self)])

    def read(self, caption: Tagged, max_words: int, pos_filter: bool, takes_new_words: bool = False) -> Reading:
        """Drops unknown and filtered words, then cuts or pads what remains to `max_words`."""
        words: list[tuple[str, Fate]] = []
        used = 0
        for token, keep in zip(caption.tokens, caption.keep, strict=True):
            is_known = token in self._ids
            if not is_known and not takes_new_words:
                fate = Fate.UNKNOWN
            elif pos_filter and not keep:
                fate = Fate.FILTERED
            elif used == max_words:
                fate = Fate.CUT_OFF
            else:
                fate = Fate.KEPT if is_known else Fate.NEW
                used += 1
            words.append((token, fate))
        ids = [self._ids[word] for word, fate in words if fate == Fate.KEPT]
        return Reading(words, np.array(ids + [PADDING_ID] * (max_words - len(ids)), np.int32))

    def spell(self, word_ids: Int[np.ndarray, " T"]) -> str:
        return " ".join(self.words[number - 1] for number in word_ids if number != PADDING_ID)
