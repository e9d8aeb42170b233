"""`coco` for one GPU.

    ttig plan --config coco_gpu --devices 1

`with_batch_sizes` states how the rates, the EMA and the steps follow the batch. It has never run on a GPU.
"""

from ttig.config import Config, defaults, with_batch_sizes


def get_config() -> Config:
    config = with_batch_sizes(defaults(), pretrain=48, train=16)
    config.memory.rematerialise = True
    return config
