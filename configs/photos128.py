"""`photos64` at 128 px, wider and for longer.

    ttig fit --config photos128 --source photos/manifest.csv --workdir WORK

Two Zen 3 cores train about 15 images a second. The model `flowers` had 4,000 steps of it, and no longer run was made.
"""

from ttig.config import Config, load


def get_config() -> Config:
    config = load("photos64")
    config.image_encoder.input_size = 128
    config.generator.update(image_size=128, width=40)
    config.discriminator.feature_head_width = 64
    config.train.update(steps=6000, generator_learning_rate=1.8e-3, discriminator_learning_rate=1.8e-3)
    config.sample.emphasis = 1.2
    return config
