"""What makes a command's work fit for a Python program: its paths, its errors and its process."""

import functools
import inspect
import numbers
import os
import re
import signal
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ttig.errors import Preempted, UserError, as_os_errors
from ttig.runtime import process

if TYPE_CHECKING:
    from etils import epath

type PathLike = str | os.PathLike[str]


def public[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Called by a command, the function is left as it is."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if process.is_command():
            return function(*args, **kwargs)
        process.quieten_libraries()
        try:
            with process.naming_missing_extras(), as_os_errors():
                return function(*args, **kwargs)
        except UserError as error:
            error.args = (_in_pythons_words(str(error), inspect.signature(function).parameters),)
            raise
        except Preempted as stop:
            if stop.by == signal.SIGINT:
                raise KeyboardInterrupt(f"Saved step {stop.step:,}. Make the same call to resume.") from None
            raise
        finally:
            if memory := sys.modules.get("ttig.runtime.memory"):
                memory.return_freed_blocks()

    return call


def path(name: str, value: PathLike) -> "epath.Path":
    from etils import epath

    text = os.fspath(value) if isinstance(value, str | os.PathLike) else None
    if not isinstance(text, str) or "\0" in text:
        raise UserError(f"{name}={value!r} must be a path, as a string or a pathlib.Path.")
    return epath.Path(os.path.expanduser(text))


def optional_path(name: str, value: PathLike | None) -> "epath.Path | None":
    return None if value is None else path(name, value)


def whole_number(name: str, value: Any, least: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) < 2**31:
        raise UserError(f"{name}={value!r} must be a whole number from {least} to {2**31 - 1}.")
    return int(value)


def _in_pythons_words(message: str, parameters: Mapping[str, inspect.Parameter]) -> str:
    """Messages name the commands' flags. Those that this function has become its arguments."""

    def reworded(flag: re.Match[str]) -> str:
        name, setting = flag["name"].replace("-", "_"), flag["setting"]
        if setting and "overrides" in parameters:
            return f'overrides["{setting}"]'
        if setting or name not in parameters:
            return flag[0]
        return f"{name}=True" if parameters[name].default is False else f"`{name}`"

    return re.sub(r"(?<![^\s(])--(?P<name>config\.(?P<setting>[\w.]*\w)|[a-z]+(?:-[a-z]+)*)", reworded, message)
