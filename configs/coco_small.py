"""The paper's recipe, narrowed to 16, 32 and 64 px, for about a thousand photos on a CPU.

ttig prepare coco --source COCO_SMALL --out DATA
ttig pretrain --config coco_small --data DATA --workdir ENCODERS
ttig train --config coco_small --data DATA --encoders ENCODERS --workdir RUN
"""

from ttig.config import Config, defaults


def get_config() -> Config:
    config = defaults()
    config.text.update(embedding_width=128, width=128)
    config.image_encoder.inception_size = 75
    config.generator.update(image_size=64, width=16, noise_width=32, condition_width=32, residual_blocks=1)
    config.discriminator.width = 24
    config.perceptual_network = "image_encoder"
    config.loss.update(damsm=2.0, perceptual=10.0)
    config.pretrain.update(steps=240, retrieval_samples=1000, log_every=20, checkpoint_every=80)
    config.train.update(steps=6000, batch_size=8, log_every=50, checkpoint_every=1000, calibration_batches=32)
    config.train.update(generator_learning_rate=1e-3, discriminator_learning_rate=1e-3)
    return config
