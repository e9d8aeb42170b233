"""The fast recipe at 256 px. It can use the encoders of `coco`.

    ttig prepare coco --source COCO --year 2014 --download --out DATA
    ttig pretrain --config coco_fast --data DATA --workdir ENCODERS
    ttig train --config coco_fast --data DATA --encoders ENCODERS --workdir RUN

Its quality on full COCO is unmeasured: only its speed has been. The switches and loss weights are those of
`coco_small_fast`. The widths, the rates and the number of steps are guesses.
"""

from ttig.config import Config, defaults


def get_config() -> Config:
    config = defaults()
    config.generator.update(width=32, residual_blocks=1, norm="pixel", stem_acm=True)
    config.discriminator.update(width=24, feature_head_width=64)
    config.perceptual_network = "image_encoder"
    config.loss.update(damsm=8.0, perceptual=30.0, mismatch=0.5)
    config.train.update(generator_learning_rate=5e-4, discriminator_learning_rate=5e-4, cooldown=0.6)
    return config
