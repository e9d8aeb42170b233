"""`coco`, with masks that say which class each object is. `ttig legend MODEL` prints the ids.

    ttig train --config coco_labels --data DATA --encoders ENCODERS --workdir RUN

It shares its data and encoders with `coco`. Its quality is unmeasured.
"""

from ttig.config import Config, defaults


def get_config() -> Config:
    config = defaults()
    config.generator.class_labels = True
    return config
