"""The fast recipe at 64 px, for about a thousand photos on a CPU. It can use the encoders of `coco_small`.

    ttig prepare coco --source COCO_SMALL --out DATA
    ttig pretrain --config coco_small_fast --data DATA --workdir ENCODERS
    ttig train --config coco_small_fast --data DATA --encoders ENCODERS --workdir RUN

docs/recipes.md has its scores.
"""

from ttig.config import Config, load


def get_config() -> Config:
    config = load("coco_small")
    config.generator.update(width=12, norm="pixel", stem_acm=True)
    config.discriminator.update(width=16, feature_head_width=64)
    config.loss.update(damsm=8.0, perceptual=30.0, mismatch=0.5)
    config.train.update(steps=1150, checkpoint_every=230, cooldown=0.6)
    config.train.update(generator_learning_rate=2e-3, discriminator_learning_rate=2e-3)
    return config
