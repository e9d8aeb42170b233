"""Decides which words of a caption a model gets."""

import functools

from ttig.errors import UserError
from ttig.storage.exported import Exported
from ttig.text.tagging import Tagged
from ttig.text.vocabulary import Fate, Reading

_REMEMBERED_CAPTIONS = 10_000  # Callers check, paint and then list a caption, and tagging it is slow.


class CaptionReader:
    def __init__(self, model: Exported, takes_new_words: bool) -> None:
        self._model, self._takes_new_words = model, takes_new_words
        self._parts_of_speech = functools.lru_cache(_REMEMBERED_CAPTIONS)(
            lambda caption: model.tagger.parts_of_speech(caption, model.vocabulary)
        )

    def read(self, caption: str) -> Reading:
        if not isinstance(caption, str):
            raise UserError(f"A caption is a string, not {type(caption).__name__}.")
        tagged, config = Tagged.from_parts(self._parts_of_speech(caption)), self._model.config
        return self._model.vocabulary.read(
            tagged, config.train.max_words, config.text.pos_filter, self._takes_new_words
        )

    def usable_words(self, caption: str) -> list[str]:
        reading = self.read(caption)
        if not reading.used:
            raise UserError(
                f"The caption {caption!r} has no usable word ({reading if reading.words else 'it has no words'}). "
                "Use nouns, adjectives or verbs from the captions that the model was trained on."
            )
        # A verb will do if no word was lost, as the tagger takes a lone "rose" for one.
        tags = ("NN", "JJ") if reading.having(Fate.UNKNOWN) else ("NN", "JJ", "VB")
        if not any(word in reading.used and tag.startswith(tags) for word, tag in self._parts_of_speech(caption)):
            raise UserError(
                f"The caption {caption!r} has no noun or adjective that the model knows ({reading}). "
                "Use words from the captions that it was trained on."
            )
        return reading.used
