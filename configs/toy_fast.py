"""`toy` with pixel norm and an ACM at every size: what `ttig quickstart` trains.

    ttig prepare toy --out DATA
    ttig pretrain --config toy_fast --data DATA --workdir ENCODERS
    ttig train --config toy_fast --data DATA --encoders ENCODERS --workdir RUN

docs/results.md has its scores.
"""

from ttig.config import Config, load


def get_config() -> Config:
    config = load("toy")
    config.generator.update(norm="pixel", stem_acm=True)
    return config
