"""The networks that turn a caption's words into vectors, by the name that `text.encoder` gives."""

from typing import NamedTuple

from ttig.models.text_encoders import bert, lstm, minilm
from ttig.models.text_encoders.base import TextEncoder
from ttig.models.towers import Weights


class Entry(NamedTuple):
    module: type[TextEncoder]
    weights: Weights | None  # Of the frozen tower that gives any word a vector. Without, only training words have one.


TEXT_ENCODERS = {"lstm": Entry(lstm.BiLstm, None), "minilm": Entry(minilm.MiniLmHead, bert.WEIGHTS)}
