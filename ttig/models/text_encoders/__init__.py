"""The networks that turn a caption's words into vectors, by the name that `text.encoder` gives."""

from ttig.models.text_encoders import bert, lstm, minilm
from ttig.models.text_encoders.base import TextEncoder, TextModule, Tower
from ttig.registry import Registry
from ttig.structs import Text, Words

__all__ = ["TEXT_ENCODERS", "Text", "TextEncoder", "TextModule", "Tower", "Words"]

TEXT_ENCODERS = Registry(
    "text encoder", {"lstm": TextEncoder(lstm.BiLstm), "minilm": TextEncoder(minilm.MiniLmHead, bert.TOWER)}
)
