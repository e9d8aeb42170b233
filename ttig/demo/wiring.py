"""Connects the page's controls to Python, and to the browser's own storage."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gradio as gr

from ttig.demo import canvas
from ttig.demo.studio import Sketch
from ttig.errors import UserError

# Each tab of the browser has its own sessionStorage, which lasts until it is closed.
_REMEMBER = "(...values) => { sessionStorage.setItem('KEY', JSON.stringify(values)); }"
_RECALL = "(...values) => JSON.parse(sessionStorage.getItem('KEY')) ?? values"
_DOWNLOAD = "(href) => { if (href) Object.assign(document.createElement('a'), {href, download: 'NAME'}).click(); }"


class Button(NamedTuple):
    button: gr.Button
    problem: gr.Textbox

    @classmethod
    def add(cls, label: str) -> "Button":
        return cls(gr.Button(label, variant="primary"), problem_box())


class Easel(NamedTuple):
    """The controls that all tabs share."""

    editor: gr.HTML
    seed: gr.Number
    truncation: gr.Slider
    classes: list[gr.Dropdown]  # Of each brush. There are none for a model of black-and-white masks.

    def wire(self, action: Callable[..., Any], button: Button, inputs: list[Any], outputs: Sequence[Any]) -> None:
        """Runs `action(sketch, *inputs)` on a click, or on Enter in a text box."""

        def run(painting: str, seed: int | None, truncation: float | None, *values: Any) -> Sequence[Any]:
            if seed is None or not 0 <= seed < 2**32:
                raise UserError(f"Type a seed from 0 to {2**32 - 1}.")
            if truncation is None or not 0 <= truncation <= 1:
                raise UserError("Set the truncation to a number from 0 to 1.")
            count = len(self.classes)
            return action(Sketch(canvas.read(painting), values[:count], seed, truncation), *values[count:])

        triggers = [button.button.click, *(box.submit for box in inputs if isinstance(box, gr.Textbox))]
        shared = [self.editor, self.seed, self.truncation, *self.classes]
        on(triggers, action.__name__, run, shared + inputs, outputs, button.problem)


def problem_box() -> gr.Textbox:
    """A text box, which shows a quoted caption or file name as it is."""
    return gr.Textbox(label="Problem", visible=False, interactive=False, elem_classes="problem")


def on(
    triggers: Sequence[Any],
    name: str,
    handler: Callable[..., Sequence[Any]],
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    problem: gr.Textbox,
) -> Any:
    """The handler's results go to the first outputs. A user's mistake goes to `problem`, and clears old pictures."""
    stale = {output: "" for output in outputs if "pictures" in (getattr(output, "elem_classes", None) or ())}

    def run(*values: Any) -> dict[Any, Any]:
        try:
            return dict(zip(outputs, handler(*values), strict=False)) | {problem: gr.update(visible=False)}
        except UserError as error:
            return stale | {problem: gr.update(value=str(error), visible=True)}

    # Without the queue it is one plain request. A proxy may hold back the queue's event stream.
    options: dict[str, Any] = {"queue": False, "trigger_mode": "always_last", "show_progress": "minimal"}
    return gr.on(triggers, run, inputs, [*outputs, problem], api_name=name, **options)


def download(button: gr.Button, name: str, make: Callable[..., str], inputs: Sequence[Any]) -> None:
    """A click saves the data URL that `make` returns, under this name."""
    carrier = gr.Textbox(visible="hidden")
    made = on([button.click], make.__name__, lambda *values: [make(*values)], inputs, [carrier], problem_box())
    made.then(None, [carrier], js=_DOWNLOAD.replace("NAME", name))


def remember(page: gr.Blocks, key: str, controls: Sequence[Any]) -> None:
    """The controls get their values back after a reload, which is also how Gradio mends a lost connection."""
    triggers = [trigger for control in controls for trigger in (control.change, control.input)]
    gr.on(triggers, None, controls, js=_REMEMBER.replace("KEY", key))
    page.load(None, controls, controls, js=_RECALL.replace("KEY", key))
