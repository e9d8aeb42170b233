"""Arrays that are slow to compute and safe to delete."""

from collections.abc import Callable, Mapping
from typing import Any

from etils import epath

from ttig.runtime import hosts
from ttig.storage import folders, results
from ttig.structs import Params

_VERSION = 2  # Raise it when anything that is cached is computed differently.


def fetch(folder: epath.Path | None, name: str, settings: Mapping[str, Any], compute: Callable[[], Params]) -> Params:
    """What `compute` returned for these settings. If it is not cached, all hosts compute, and all get the lead's."""
    folder = folder or epath.Path(hosts.cache_folder() / "evaluation")
    file = folder / f"{name}-{results.key({'version': _VERSION, **settings})}.safetensors"
    if not hosts.on_lead(file.exists):
        computed = compute()
        hosts.on_lead(lambda: folder.mkdir(parents=True, exist_ok=True))
        hosts.on_lead(lambda: folders.write_weights(file, computed))
    return hosts.on_lead(lambda: folders.read_weights(file))
