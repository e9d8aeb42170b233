"""Pictures and words as HTML that holds all it shows.

Gradio's own image components link to files by the server's address, which is wrong behind a proxy such as Colab's.
"""

import base64
import html
import io
from collections.abc import Iterable
from typing import Any

import gradio as gr
import numpy as np
from PIL import Image

from ttig.text.vocabulary import Reading

_PREVIEW_SIDE = 768


def component(label: str, name: str, size: str) -> gr.HTML:
    """`size` is a class of page.css."""
    frame: dict[str, Any] = {"show_label": True, "container": True, "apply_default_css": False, "js_on_load": None}
    return gr.HTML("", label=label, elem_id=name, elem_classes=["pictures", size], **frame)


def show(labelled: Iterable[tuple[str, np.ndarray]], savable: bool = True) -> str:
    figures = []
    for label, pixels in labelled:
        source = as_png(pixels)
        figures.append(_figure(label, source, _link(source, f"{label}.png") if savable else ""))
    return "".join(figures)


def show_photo(label: str, photo: Image.Image, savable: bool = False) -> str:
    """It is shown small, and saved at its own size."""
    preview = photo.reduce(max(max(photo.size) // _PREVIEW_SIDE, 1))
    link = _link(_encoded(photo, "JPEG", quality=95), f"{label}.jpg") if savable else ""
    return _figure(label, _encoded(preview, "JPEG", quality=90), link)


def show_words(readings: Iterable[Reading]) -> str:
    """Each word with its fate, and a line for each caption."""
    lines = (
        " ".join(
            f'<span class="word" data-fate="{fate}">{html.escape(word)} <small>{fate}</small></span>'
            for word, fate in reading.words
        )
        for reading in readings
    )
    return "".join(f"<p>{line}</p>" for line in lines)


def as_png(pixels: np.ndarray) -> str:
    return _encoded(Image.fromarray(pixels), "PNG", compress_level=1)


def _figure(label: str, source: str, link: str) -> str:
    text = html.escape(label)
    return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}{link}</figcaption></figure>'


def _link(source: str, name: str) -> str:
    return f' <a href="{source}" download="{html.escape(name.replace(" ", "-"))}">Save</a>'


def _encoded(image: Image.Image, file_format: str, **options: Any) -> str:
    image.save(content := io.BytesIO(), file_format, icc_profile=image.info.get("icc_profile"), **options)
    return f"data:image/{file_format.lower()};base64,{base64.b64encode(content.getvalue()).decode()}"
