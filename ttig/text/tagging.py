"""Splits captions into words and marks the ones that the part-of-speech filter keeps (Eq. 1)."""

import functools
import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple

import nltk
import numpy as np
from nltk.tag.perceptron import AveragedPerceptron, PerceptronTagger
from nltk.tokenize import NLTKWordTokenizer

from ttig.errors import UserError

KEPT_TAGS = ("NN", "IN", "VB", "JJ")
PLACE_WORDS = frozenset(("on", "in", "at", "under", "over", "against", "among", "near", "beside", "behind", "by"))
MAX_CAPTION_CHARACTERS = 2_000

_ENGLISH_MODEL = "averaged_perceptron_tagger_eng"
_TOKENIZER = NLTKWordTokenizer()
_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")
# NLTK splits off only a text's last full stop, and no slash. Between digits, both belong to the number.
_ATTACHED_MARK = re.compile(r"(?<!\d)[./]|[./](?!\d)")


class Tagged(NamedTuple):
    """A caption's words, without punctuation, and whether the filter keeps each."""

    tokens: Sequence[str]
    keep: Sequence[bool]

    @classmethod
    def from_parts(cls, parts_of_speech: Sequence[tuple[str, str]]) -> "Tagged":
        return cls([word for word, _ in parts_of_speech], [tag.startswith(KEPT_TAGS) for _, tag in parts_of_speech])


def tokenize(caption: str) -> list[str]:
    """Lower-case words and punctuation. Capitals would be tagged as proper nouns."""
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise UserError(
            f"The caption has {len(caption):,} characters, and the limit is {MAX_CAPTION_CHARACTERS:,}. Shorten it."
        )
    text = unicodedata.normalize("NFKC", caption).lower().translate(_PLAIN_QUOTES)
    text = "".join(" " if _is_blank(character) else character for character in text)
    return _TOKENIZER.tokenize(_ATTACHED_MARK.sub(r" \g<0> ", text))


def _is_blank(character: str) -> bool:
    """Emoji, and the selectors that follow them, would otherwise become part of the word before."""
    return not character.isprintable() or unicodedata.category(character) == "So" or character in "\ufe0e\ufe0f"


def has_english() -> bool:
    try:
        return bool(nltk.data.find(f"taggers/{_ENGLISH_MODEL}/"))
    except LookupError:
        return False


class _QuickPerceptron(AveragedPerceptron):
    """NLTK's sums, in its order and with its tie-break, but over all tags at once, as `prepare` waits for them."""

    def __init__(self, trained: AveragedPerceptron) -> None:
        super().__init__(trained.weights)
        self.classes, self._tags = trained.classes, sorted(trained.classes, reverse=True)
        self._row = functools.cache(
            lambda feature: np.array([self.weights[feature].get(tag, 0.0) for tag in self._tags])
        )

    def predict(self, features: dict[str, int], return_conf: bool = False) -> tuple[str, None]:
        scores = np.zeros(len(self._tags))
        for feature, count in features.items():
            if feature in self.weights:
                scores += self._row(feature) if count == 1 else count * self._row(feature)
        return self._tags[scores.argmax()], None


class Tagger:
    """An NLTK perceptron whose weights travel with each data set and model, so that tags never drift."""

    def __init__(self, perceptron: PerceptronTagger) -> None:
        self._perceptron = perceptron
        perceptron.model = _QuickPerceptron(perceptron.model)

    @classmethod
    def english(cls) -> "Tagger":
        """NLTK's English model, from NLTK_DATA or else downloaded once."""
        if not has_english() and not nltk.download(_ENGLISH_MODEL, quiet=True):
            raise UserError(
                f"NLTK's {_ENGLISH_MODEL} is not installed and could not be downloaded. "
                f"Set NLTK_DATA to a folder that holds taggers/{_ENGLISH_MODEL}."
            )
        return cls(PerceptronTagger())

    @classmethod
    def train(cls, sentences: Iterable[Sequence[tuple[str, str]]]) -> "Tagger":
        """Learns from sentences of (word, tag) pairs."""
        perceptron = PerceptronTagger(load=False)
        perceptron.train(sentences, nr_iter=1)  # Further passes shuffle with Python's unseeded generator.
        return cls(perceptron)

    def distilled(self, captions: Iterable[str]) -> "Tagger":
        """A far smaller tagger, which has learnt to tag such captions as this one does."""
        return self.train([self._perceptron.tag(tokens) for tokens in map(tokenize, captions) if tokens])

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Tagger":
        return cls(PerceptronTagger.decode_json_obj((stored["weights"], stored["tagdict"], stored["classes"])))

    def to_json(self) -> dict[str, Any]:
        weights, tagdict, classes = self._perceptron.encode_json_obj()
        return {"weights": weights, "tagdict": tagdict, "classes": sorted(classes)}

    def tag(self, caption: str) -> Tagged:
        return Tagged.from_parts(self.parts_of_speech(caption))

    def parts_of_speech(self, caption: str, known: Container[str] = ()) -> list[tuple[str, str]]:
        """Tags the whole sentence, as punctuation and filler are context for the other words.

        An unknown compound, such as "red-striped", is taken apart if any of its parts is `known`.
        """
        tokens: list[str] = []
        for token in tokenize(caption):
            parts = re.findall(r"[^\W_]+", token)
            is_compound = token not in known and "'" not in token and any(part in known for part in parts)
            tokens += parts if is_compound else [token]
        return [(word, tag) for word, tag in self._perceptron.tag(tokens) if any(map(str.isalnum, word))]
