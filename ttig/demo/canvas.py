"""The canvas. It paints brush numbers, not colours, so no soft edge or colour profile can change a mask.

Its value has one digit for each pixel, row by row. canvas.js is the browser's half.
"""

import importlib.resources
import math

import gradio as gr
import numpy as np
from jaxtyping import UInt8

from ttig.errors import UserError

SIDE = 256  # Or the model's size, if that is larger.
BRUSHES = {
    "Pink": "#e64fa0",
    "Teal": "#12a5a0",
    "Amber": "#f0a818",
    "Violet": "#7850e6",
    "Lime": "#78c828",
    "Slate": "#64748b",
}

Strokes = UInt8[np.ndarray, "S S"]  # 0 where nothing is painted, and otherwise the brush's number, from 1.


def component(first: Strokes) -> gr.HTML:
    files = importlib.resources.files("ttig.demo")
    html, css, script = ((files / f"canvas.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    return gr.HTML(
        show(first),
        html_template=html,
        css_template=css,
        js_on_load=script,
        apply_default_css=False,
        elem_id="canvas",
        side=len(first),
        brushes=[{"name": name, "colour": colour} for name, colour in BRUSHES.items()],
    )


def read(value: str) -> Strokes:
    strokes = np.frombuffer(str(value).encode("ascii", "replace"), np.uint8) - np.uint8(ord("0"))
    side = math.isqrt(strokes.size)
    if side < SIDE or strokes.size != side * side or strokes.max() > len(BRUSHES):
        raise UserError("The canvas did not arrive whole. Reload the page.")
    return strokes.reshape(side, side)


def show(strokes: Strokes) -> str:
    return (strokes + np.uint8(ord("0"))).tobytes().decode()
