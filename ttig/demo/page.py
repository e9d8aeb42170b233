"""The demo's layout, and the wiring of its controls to the studio."""

import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gradio as gr

from ttig.demo import canvas, pictures
from ttig.demo.studio import ALL_OBJECTS, REGIONS, Sketch, Studio
from ttig.errors import UserError
from ttig.text.vocabulary import Fate

CSS = "".join(f".{brush} {{ border-left: 8px solid {code} !important; }}" for brush, code in canvas.BRUSHES.items())
CSS += ".problem { border: 2px solid var(--error-icon-color) !important; }"

_FATE_COLOURS = {
    Fate.KEPT: "green",
    Fate.NEW: "blue",
    Fate.FILTERED: "gray",
    Fate.UNKNOWN: "red",
    Fate.CUT_OFF: "yellow",
}
_WORDS_LISTED = 500
_HOUR = 3_600
_LARGE, _SMALL = 320, 104  # The sides of pictures on the page.


class _Easel(NamedTuple):
    """The controls that all tabs share."""

    editor: gr.HTML
    seed: gr.Number
    truncation: gr.Slider
    classes: list[gr.Dropdown]  # Of each brush. There are none for a model of black-and-white masks.

    def wire(self, action: Callable[..., Any], button: "_Button", inputs: list[Any], outputs: Sequence[Any]) -> None:
        """Runs `action(sketch, *inputs)` on a click, or on Enter in a text box."""

        def run(painting: str, seed: int, truncation: float, *values: Any) -> Sequence[Any]:
            count = len(self.classes)
            return action(Sketch(canvas.read(painting), values[:count], seed, truncation), *values[count:])

        triggers = [button.button.click, *(box.submit for box in inputs if isinstance(box, gr.Textbox))]
        shared = [self.editor, self.seed, self.truncation, *self.classes]
        _on(triggers, action.__name__, run, shared + inputs, outputs, button.problem)


class _Button(NamedTuple):
    button: gr.Button
    problem: gr.Textbox

    @classmethod
    def add(cls, label: str) -> "_Button":
        return cls(gr.Button(label, variant="primary"), _problem())


def build(studio: Studio) -> gr.Blocks:
    with gr.Blocks(title="ttig", analytics_enabled=False, delete_cache=(_HOUR, _HOUR)) as blocks:
        gr.Markdown("## Paint a mask, type a caption")
        with gr.Row():
            with gr.Column(scale=2):
                easel = _easel(studio)
                examples = gr.Column()
                _vocabulary(studio)
            with gr.Column(scale=3), gr.Tabs():
                captions = [_generate_tab(studio, easel), *_edit_tab(studio, easel)]
                _compose_tab(studio, easel)
        with examples:
            _examples(studio, easel.editor, captions)
    return blocks


def _easel(studio: Studio) -> _Easel:
    editor, classes = canvas.component(), []
    with gr.Row():
        seed = gr.Number(0, label="Seed", precision=0)
        truncation = gr.Slider(0, 1, 1, step=0.05, label="Truncation")
    if len(choices := [(name, number) for number, name in enumerate(studio.model.classes, start=1)]) > 1:
        with gr.Row():
            for brush, (_, number) in zip(canvas.BRUSHES, itertools.cycle(choices)):
                classes.append(gr.Dropdown(choices, value=number, label=f"{brush} paints", elem_classes=brush))
    with gr.Row(equal_height=True):
        button = gr.UploadButton("Upload a mask", file_types=["image"], elem_id="upload")
        background = gr.Textbox(label="Its background, if ambiguous", placeholder="white, black or 0,255", max_lines=1)

    def upload(file: str, values: str) -> list[Any]:
        strokes, class_ids = studio.upload(file, os.path.basename(file), values or "")
        return [canvas.show(strokes), *class_ids]

    _on([button.upload], "upload", upload, [button, background], [editor, *classes], _problem())
    return _Easel(editor, seed, truncation, classes)


def _generate_tab(studio: Studio, easel: _Easel) -> gr.Textbox:
    with gr.Tab("Generate"):
        caption = _caption("Caption", studio.examples[0].caption)
        button = _Button.add("Generate")
        with gr.Row():
            result, words = pictures.component("Result", "result", _LARGE), _words("generate")
        stages = pictures.component("Each stage's image", "stages", _SMALL)
        attention = pictures.component("Where the last stage attends to each word", "attention", _SMALL)
    easel.wire(studio.generate, button, [caption], [result, words, stages, attention])
    return caption


def _edit_tab(studio: Studio, easel: _Easel) -> tuple[gr.Textbox, gr.Textbox]:
    with gr.Tab("Edit"):
        example = studio.examples[0]
        old, new = _caption("Old caption", example.caption), _caption("New caption", example.edited)
        where = gr.Radio(REGIONS, value=ALL_OBJECTS, label="What may change")
        button = _Button.add("Edit")
        outputs = pictures.component("Result", "edited", _LARGE), _words("edit")
    easel.wire(studio.edit, button, [old, new, where], outputs)
    return old, new


def _compose_tab(studio: Studio, easel: _Easel) -> None:
    with gr.Tab("A caption per brush"):
        with gr.Row():
            captions = [_caption(f"{brush} object", "", elem_classes=brush, min_width=200) for brush in canvas.BRUSHES]
        setting = _caption("Setting", "everything else, such as: on the grass")
        button = _Button.add("Compose")
        with gr.Row():
            outputs = pictures.component("Result", "composed", _LARGE), _words("compose")
    easel.wire(studio.compose, button, [setting, *captions], outputs)


def _examples(studio: Studio, editor: gr.HTML, captions: Sequence[gr.Textbox]) -> None:
    def load(index: int) -> tuple[Any, ...]:
        strokes, caption, edited = studio.examples[index]
        return canvas.show(strokes), caption, caption, edited

    rows = [[example.caption] for example in studio.examples]
    listed = gr.Dataset(components=["textbox"], samples=rows, type="index", label="Examples")
    _on([listed.click], "example", load, [listed], [editor, *captions], _problem())


def _vocabulary(studio: Studio) -> None:
    words = studio.model.vocabulary.words
    with gr.Accordion(f"The model knows {len(words):,} words", open=False):
        listed = " ".join(words[:: len(words) // _WORDS_LISTED + 1])
        gr.Textbox(listed, label="Some of them", show_label=len(words) >= _WORDS_LISTED, max_lines=8, interactive=False)


def _caption(label: str, example: str, **options: Any) -> gr.Textbox:
    return gr.Textbox(label=label, placeholder=example, max_lines=1, **options)


def _words(tab: str) -> gr.HighlightedText:
    colours = {str(fate): colour for fate, colour in _FATE_COLOURS.items()}
    return gr.HighlightedText(label="Words", color_map=colours, interactive=False, elem_id=f"{tab}-words")


def _problem() -> gr.Textbox:
    """A text box, which shows a quoted caption or file name as it is."""
    return gr.Textbox(label="Problem", visible=False, interactive=False, elem_classes="problem")


def _on(
    triggers: Sequence[Any],
    name: str,
    handler: Callable[..., Sequence[Any]],
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    problem: gr.Textbox,
) -> None:
    """The handler's results go to the first outputs, or a user's mistake to `problem`."""

    def run(*values: Any) -> dict[Any, Any]:
        try:
            return dict(zip(outputs, handler(*values), strict=False)) | {problem: gr.update(visible=False)}
        except UserError as error:
            return {problem: gr.update(value=str(error), visible=True)}

    # Without the queue it is one plain request. A proxy may hold back the queue's event stream.
    gr.on(triggers, run, inputs, [*outputs, problem], api_name=name, show_progress="minimal", queue=False)
