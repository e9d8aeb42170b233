"""Which settings trained which steps of a workdir, as some may change when it is resumed.

A manifest's "config" holds for the steps still to come. Its "earlier" lists {"until": step, "config": ...}, in order.
"""

from collections.abc import Mapping
from typing import Any

from ttig import config as configs

type Manifest = Mapping[str, Any]

# These say how to label and score weights and where to find others, so the newest hold for every step.
_NOT_OF_THE_WEIGHTS = ("name", "evaluate", "pretrained")


def settings_at(manifest: Manifest, step: int) -> dict[str, Any]:
    """Those with which this step was trained."""
    newest = manifest["config"]
    for period in manifest.get("earlier", []):
        if step <= period["until"]:
            return period["config"] | {key: newest[key] for key in _NOT_OF_THE_WEIGHTS if key in newest}
    return newest


def config_at(manifest: Manifest, step: int) -> configs.Config:
    return configs.from_dict(settings_at(manifest, step))


def earlier(manifest: Manifest, reached: int, config: configs.Config) -> list[dict[str, Any]]:
    """The manifest's "earlier", for a workdir that goes on from the step `reached` with this config."""
    periods = [period for period in manifest.get("earlier", []) if period["until"] < reached]
    if reached and configs.differences(config_at(manifest, reached), config, list(config)):
        periods.append({"until": reached, "config": settings_at(manifest, reached)})
    return periods


def is_milestone(manifest: Manifest, step: int) -> bool:
    """Whether `train.keep_every` has asked for this step, at any time since it was trained."""
    since = [period["config"] for period in manifest.get("earlier", []) if step <= period["until"]]
    intervals = [settings["train"].get("keep_every", 0) for settings in (*since, manifest["config"])]
    return any(step % interval == 0 for interval in intervals if interval)
