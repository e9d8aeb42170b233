"""Whether this process is a `ttig` command or a user's program, and what is installed in it. It imports no library."""

import contextlib
import contextvars
import gc
import os
import platform
import sys
from collections.abc import Iterator

from ttig.errors import UserError

TRAINING_MODULES = ("array_record", "clu", "matplotlib", "pycocotools", "tensorflow", "tensorflow_datasets")

_EXTRA_OF = dict.fromkeys((*TRAINING_MODULES, "pyarrow"), "train") | {"gradio": "demo", "gcsfs": "buckets"}
_LAST_PYTHON_OF_TENSORFLOW = (3, 14)

_is_command = contextvars.ContextVar("is_command", default=False)


@contextlib.contextmanager
def as_command() -> Iterator[None]:
    token = _is_command.set(True)
    try:
        yield
    finally:
        _is_command.reset(token)


def is_command() -> bool:
    return _is_command.get()


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """For imports and tracing, whose objects last. Looking for garbage among them takes a fifth of a short command."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_on:
            gc.enable()


def quieten_libraries() -> None:
    """Call this before they are imported."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Decoding does not use it, and it announces itself.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # It asks for a token at every download.


@contextlib.contextmanager
def naming_missing_extras() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        missing = getattr(error.__cause__ or error, "name", None)  # fsspec raises an error of its own from Python's.
        if missing not in _EXTRA_OF:
            raise
        what = "command" if is_command() else "call"
        raise UserError(f"This {what} needs {missing}. {how_to_install(_EXTRA_OF[missing])}") from error


def how_to_install(extra: str) -> str:
    command = f'pip install ".[{extra}]"'
    if extra == "train" and sys.version_info[:2] > _LAST_PYTHON_OF_TENSORFLOW:
        last = ".".join(map(str, _LAST_PYTHON_OF_TENSORFLOW))
        return (
            f"Training needs TensorFlow, which has no build for Python {platform.python_version()}. In the checkout, "
            f"run `make install`, which sets up Python {last} in .venv, or run under Python {last}: {command}"
        )
    return f"In the checkout, run: {command}"
