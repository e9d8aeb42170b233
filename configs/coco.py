"""The paper's recipe at full size: stages at 64, 128 and 256 px, for 120 epochs of COCO 2014.

    ttig prepare coco --source COCO --year 2014 --download --out DATA
    ttig pretrain --config coco --data DATA --workdir ENCODERS
    ttig train --config coco --data DATA --encoders ENCODERS --workdir RUN

It has run for a few steps only, so its quality is unmeasured.
"""

from ttig.config import Config, defaults


def get_config() -> Config:
    return defaults()
