"""Pictures as HTML that holds their pixels.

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

_CSS = """
.row { display: flex; flex-wrap: wrap; gap: 8px; padding-top: 22px; min-height: calc(SIDE + 44px); }
figure { margin: 0; width: SIDE; max-width: 100%; text-align: center; overflow-wrap: anywhere; }
img { width: 100%; image-rendering: pixelated; border-radius: var(--radius-md); }
"""


def component(label: str, name: str, side: int) -> gr.HTML:
    """A row of pictures, each `side` pixels wide."""
    frame: dict[str, Any] = {"show_label": True, "container": True, "apply_default_css": False, "js_on_load": None}
    return gr.HTML(show([]), label=label, elem_id=name, css_template=_CSS.replace("SIDE", f"{side}px"), **frame)


def show(labelled: Iterable[tuple[str, np.ndarray]]) -> str:
    figures = []
    for label, pixels in labelled:
        Image.fromarray(pixels).save(png := io.BytesIO(), "PNG", compress_level=1)
        source, text = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}", html.escape(label)
        figures.append(f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>')
    return f'<div class="row">{"".join(figures)}</div>'
