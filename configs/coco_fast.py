"""The photo recipe at 256 px, for all of COCO.

    ttig prepare coco --source COCO --year 2014 --download --out DATA
    ttig pretrain --config coco_fast --data DATA --workdir ENCODERS
    ttig train --config coco_fast --data DATA --encoders ENCODERS --workdir RUN

It has never been trained. The switches and loss weights are those of `photos64`. The widths, the rates and the numbers
of steps are guesses.
"""

from ttig.config import Config, defaults, load


def get_config() -> Config:
    config, paper = load("photos64"), defaults()
    config.data.zoom = paper.data.zoom
    config.text.update(embedding_width=128, width=128)
    config.image_encoder.update(input_size=256, resnet_blocks=8)
    config.generator.update(image_size=256, width=96, residual_blocks=4)
    config.discriminator.feature_head_width = 128
    config.pretrain.update(steps=10_000, checkpoint_every=10_000)
    config.train.update(steps=paper.train.steps, batch_size=32, checkpoint_every=2_000, calibration_batches=8)
    config.train.update(generator_learning_rate=5e-4, discriminator_learning_rate=5e-4)
    config.evaluate.update(paper.evaluate)
    return config
