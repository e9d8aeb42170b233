"""The photo recipe at 64 px, for about a thousand photos of COCO on a CPU. It is `photos64`.

    ttig fit --config coco_small_fast --source COCO_SMALL --workdir WORK

docs/recipes.md has its scores.
"""

from ttig.config import Config, load


def get_config() -> Config:
    return load("photos64")
