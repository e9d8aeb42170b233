"""`coco` for a slice of 8 TPU chips, with 8 images on each.

    ttig plan --config coco_tpu8 --devices 8

`with_batch_sizes` states how the rates, the EMA and the steps follow the batch. It has never run on a TPU.
"""

from ttig.config import Config, defaults, with_batch_sizes


def get_config() -> Config:
    return with_batch_sizes(defaults(), pretrain=48, train=64)
