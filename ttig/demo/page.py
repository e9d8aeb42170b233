"""The demo's layout."""

import functools
import importlib.resources
import itertools
import zlib
from collections.abc import Sequence
from typing import Any

import gradio as gr
import numpy as np

from ttig.demo import canvas, pictures, uploads, wiring
from ttig.demo.studio import ALL_OBJECTS, REGIONS, Chain, Sketch, Studio
from ttig.demo.wiring import Button, Easel
from ttig.sampling.model import KEEP

CSS = (importlib.resources.files("ttig.demo") / "page.css").read_text("utf-8")
CSS += "".join(f".{brush} {{ border-left: 8px solid {code} !important; }}" for brush, code in canvas.BRUSHES.items())

_WORDS_LISTED = 500
_HOUR = 3_600


def build(studio: Studio) -> gr.Blocks:
    with gr.Blocks(title="ttig", analytics_enabled=False, delete_cache=(_HOUR, _HOUR)) as page:
        gr.Markdown("## Paint a mask, type a caption")
        chain = gr.State(Chain())
        old = _caption("Old caption", studio.examples[0].caption, render=False)  # Generate fills it in.
        with gr.Row():
            with gr.Column(scale=2):
                easel = _easel(studio)
                examples = gr.Column()
                _vocabulary(studio)
            with gr.Column(scale=3), gr.Tabs():
                caption = _generate_tab(studio, easel, old, chain)
                new = _edit_tab(studio, easel, old, chain)
                others = [*_compose_tab(studio, easel), _repaint_tab(studio, easel)]
        with examples:
            _examples(studio, easel.editor, [caption, old, new], chain)
        controls = [easel.editor, easel.seed, easel.truncation, *easel.classes, caption, old, new, *others]
        wiring.remember(page, _key(studio), controls)
    return page


def _easel(studio: Studio) -> Easel:
    with gr.Row(equal_height=True):
        button = gr.UploadButton("Upload a mask", elem_id="upload")
        hint = "if ambiguous: white, black or 0,255"
        background = gr.Textbox(label=uploads.BACKGROUND_BOX, placeholder=hint, max_lines=1)
    problem, editor, classes = wiring.problem_box(), canvas.component(studio.examples[0].strokes), []
    save = gr.Button("Save the mask")
    with gr.Row():
        seed = gr.Number(0, label="Seed", precision=0)
        truncation = gr.Slider(0, 1, 1, step=0.05, label="Truncation")
    if len(choices := [(name, number) for number, name in enumerate(studio.model.classes, start=1)]) > 1:
        with gr.Row():
            for brush, (_, number) in zip(canvas.BRUSHES, itertools.cycle(choices)):
                classes.append(gr.Dropdown(choices, value=number, label=f"{brush} paints", elem_classes=brush))

    def read(file: str | None, values: str | None, if_in_doubt: bool = False) -> list[Any]:
        strokes, class_ids = uploads.strokes(file, values or "", studio.model, if_in_doubt)
        return ["", canvas.show(strokes), *class_ids]

    def mask(painting: str, *class_ids: int) -> str:
        ids = Sketch(canvas.read(painting), class_ids, 0, 1).mask
        return pictures.as_png(ids if class_ids else np.uint8(255) * ids)

    boxes = [button, background], [background, editor, *classes], problem
    wiring.on([button.upload], "upload", functools.partial(read, if_in_doubt=True), *boxes)
    wiring.on([background.submit], "reread", read, *boxes)
    wiring.download(save, "mask.png", mask, [editor, *classes])
    return Easel(editor, seed, truncation, classes)


def _generate_tab(studio: Studio, easel: Easel, old: gr.Textbox, chain: gr.State) -> gr.Textbox:
    with gr.Tab("Generate"):
        caption = _caption("Caption", studio.examples[0].caption, value=studio.examples[0].caption)
        button = Button.add("Generate")
        result = pictures.component("Result", "result", "large")
        seeds, words = pictures.component("More seeds", "seeds", "small"), _words("generate")
        stages = pictures.component("Each stage's image", "stages", "small")
        attention = pictures.component("Where the generator attends to each word", "attention", "small")
    easel.wire(studio.generate, button, [caption], [result, words, seeds, stages, attention, old, chain])
    return caption


def _edit_tab(studio: Studio, easel: Easel, old: gr.Textbox, chain: gr.State) -> gr.Textbox:
    with gr.Tab("Edit"):
        old.render()
        new = _caption("New caption", studio.examples[0].edited)
        where = gr.Radio(REGIONS, value=ALL_OBJECTS, label="What may change", info="Edits add up, until you generate.")
        button = Button.add("Edit")
        outputs = pictures.component("Result", "edited", "large"), _words("edit"), chain
    easel.wire(studio.edit, button, [old, new, where, chain], outputs)
    return new


def _compose_tab(studio: Studio, easel: Easel) -> list[gr.Textbox]:
    with gr.Tab("A caption per brush"):
        with gr.Row():
            captions = [_caption(f"{brush} object", "", elem_classes=brush, min_width=200) for brush in canvas.BRUSHES]
        setting = _caption("Setting", "everything else, such as: on the grass")
        button = Button.add("Compose")
        outputs = pictures.component("Result", "composed", "large"), _words("compose")
    easel.wire(studio.compose, button, [setting, *captions], outputs)
    return [setting, *captions]


def _repaint_tab(studio: Studio, easel: Easel) -> gr.Textbox:
    with gr.Tab("Repaint a photo"):
        with gr.Row():
            photo, mask = gr.UploadButton("Upload a photo"), gr.UploadButton("Upload its mask, if you have one")
        caption = _caption("What it should show", studio.examples[0].edited)
        with gr.Row():
            where = gr.Radio(["objects", "background"], value="objects", label="What to repaint")
            keep = gr.Slider(0, 1, KEEP, step=0.05, label="How much of its structure to keep")
        button = Button.add("Repaint")
        result, words = pictures.component("Result", "repainted", "large"), _words("repaint")

    def show(file: str) -> tuple[str, str, None]:
        return pictures.show_photo("before", uploads.photo(file)), "", None  # The last photo's mask goes too.

    wiring.on([photo.upload], "photo", show, [photo], [result, words, mask], button.problem)
    easel.wire(studio.repaint, button, [photo, mask, caption, where, keep], [result, words])
    return caption


def _examples(studio: Studio, editor: gr.HTML, captions: Sequence[gr.Textbox], chain: gr.State) -> None:
    def load(index: int) -> tuple[Any, ...]:
        strokes, caption, edited = studio.examples[index]
        return canvas.show(strokes), caption, caption, edited, Chain()

    rows = [[example.caption] for example in studio.examples]
    listed = gr.Dataset(components=["textbox"], samples=rows, type="index", label="Examples")
    wiring.on([listed.click], "example", load, [listed], [editor, *captions, chain], wiring.problem_box())


def _vocabulary(studio: Studio) -> None:
    words = studio.model.vocabulary.words
    with gr.Accordion(f"The model knows {len(words):,} words", open=False):
        listed = " ".join(words[:: len(words) // _WORDS_LISTED + 1])
        gr.Textbox(listed, label="Some of them", show_label=len(words) >= _WORDS_LISTED, max_lines=8, interactive=False)


def _caption(label: str, example: str, **options: Any) -> gr.Textbox:
    return gr.Textbox(label=label, placeholder=example, max_lines=1, **options)


def _words(tab: str) -> gr.HTML:
    return pictures.component("Words", f"{tab}-words", "words")


def _key(studio: Studio) -> str:
    """Another model may be served at the same address later, and have other controls."""
    model = studio.model
    return f"ttig-{zlib.crc32(repr((model.size, model.classes, model.vocabulary.words)).encode())}"
