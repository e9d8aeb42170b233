"""Which settings trained which steps of a workdir, as some may change when it is resumed.

The metadata's "config" holds for the steps still to come. Its "earlier" lists {"until": step, "config": ...}, in order.
"""

from collections.abc import Mapping
from typing import Any

from ttig import config as configs

type Metadata = Mapping[str, Any]

# These say how to label and score weights and where to find others, so the newest hold for every step.
_NOT_OF_THE_WEIGHTS = ("name", "evaluate", "pretrained")


def settings_at(metadata: Metadata, step: int) -> dict[str, Any]:
    """Those with which this step was trained."""
    newest = metadata["config"]
    for period in metadata.get("earlier", []):
        if step <= period["until"]:
            return period["config"] | {key: newest[key] for key in _NOT_OF_THE_WEIGHTS if key in newest}
    return newest


def config_at(metadata: Metadata, step: int) -> configs.Config:
    return configs.from_dict(settings_at(metadata, step))


def earlier(metadata: Metadata, reached: int, config: configs.Config) -> list[dict[str, Any]]:
    """The metadata's "earlier", for a workdir that goes on from the step `reached` with this config."""
    periods = [period for period in metadata.get("earlier", []) if period["until"] < reached]
    if reached and configs.differences(config_at(metadata, reached), config, list(config)):
        periods.append({"until": reached, "config": settings_at(metadata, reached)})
    return periods


def is_milestone(metadata: Metadata, step: int) -> bool:
    """Whether `train.keep_every` has asked for this step, at any time since it was trained."""
    since = [period["config"] for period in metadata.get("earlier", []) if step <= period["until"]]
    intervals = [settings["train"].get("keep_every", 0) for settings in (*since, metadata["config"])]
    return any(step % interval == 0 for interval in intervals if interval)
