"""Finds and runs a config's file, and applies the overrides."""

import os
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from ml_collections import ConfigDict, config_flags

from ttig.config.rules import validate
from ttig.config.settings import Config, flatten, from_dict, require_known
from ttig.errors import UserError


def presets() -> dict[str, Path]:
    """The configs that ship with ttig, by name: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def load(config: str | os.PathLike[str] | Config, overrides: Mapping[str, Any] | Sequence[str] = ()) -> Config:
    """Makes a checked config.

    Args:
        config: A name such as "photos64", the path of a Python file with a `get_config`, or a config to copy.
            As in ml_collections, whatever follows a colon is passed to `get_config`.
        overrides: Settings such as `{"train.steps": 100}`, or flags such as `["--config.train.steps=100"]`.

    Returns:
        A new config.
    """
    if isinstance(config, ConfigDict):
        made = from_dict(config.to_dict())
    elif isinstance(config, str | os.PathLike):
        made = _run_file(*_locate(os.fspath(config)))
    else:
        raise UserError(f"A config is a name, a path or a ConfigDict, not {type(config).__name__}.")
    if isinstance(overrides, Mapping):
        _apply_settings(made, flatten(overrides))
    elif isinstance(overrides, str):
        raise UserError(f'Give the overrides as a dict, such as {{"train.steps": 100}}, not as {overrides!r}.')
    else:
        _apply_flags(made, overrides)
    validate(made)
    return made


def _locate(name_or_file: str) -> tuple[Path, list[str]]:
    """The file, and its argument if it has one. A path may hold colons too."""
    parts = name_or_file.split(":")
    for count in range(len(parts), 0, -1):
        name = ":".join(parts[:count])
        path = presets().get(name, Path(os.path.expanduser(name)))
        if os.path.isfile(path):
            return path, [":".join(parts[count:])] if parts[count:] else []
    raise UserError(f"There is no config {name_or_file!r}. Name a file or one of: {', '.join(presets())}.")


def _run_file(path: Path, argument: Sequence[str]) -> Config:
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        made = get_config(*argument) if get_config else None
        if not isinstance(made, ConfigDict):
            raise UserError(f"{path} must define get_config(), which returns a config such as ttig.config.defaults().")
        config = from_dict(made.to_dict())
    except UserError:
        raise
    except Exception as error:  # The file is the user's own code, so any failure is theirs to fix.
        reason = " ".join(str(error).split())
        raise UserError(f"get_config() of {path} failed. {type(error).__name__}: {reason}") from error
    inherited = config.name.split(":")[0]
    if not inherited or inherited in presets() or (path.parent / f"{inherited}.py").is_file():
        config.name = ":".join([path.stem, *argument])
    return config


def _apply_settings(config: Config, settings: Mapping[str, Any]) -> None:
    require_known(settings, config)
    for key, given in settings.items():
        value = given.item() if isinstance(given, np.generic) else given
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        wanted = type(config[key])
        if type(value) is not wanted and (type(value), wanted) != (int, float):
            raise UserError(f"{key}={value!r} must be of type {wanted.__name__}, as {config[key]!r} is.")
        config.update_from_flattened_dict({key: value})


def _apply_flags(config: Config, overrides: Sequence[str]) -> None:
    named = [flag for flag in overrides if flag.startswith(("--config.", "--noconfig."))]
    require_known((flag.split("=")[0].split(".", 1)[1] for flag in named), config)
    argv, values = ["ttig", *overrides], flags.FlagValues()
    try:
        config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=argv)
        _, *strays = values(argv)
    except flags.Error as error:
        raise UserError(f"Cannot apply the overrides: {error}") from error
    if strays:
        raise UserError(f"Unexpected argument {strays[0]!r}. Write overrides as --config.KEY=VALUE.")
