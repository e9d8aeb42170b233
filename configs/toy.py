"""Coloured shapes on textured ground at 16, 32 and 64 px, with the paper's generator.

ttig prepare toy --out DATA
ttig pretrain --config toy --data DATA --workdir ENCODERS
ttig train --config toy --data DATA --encoders ENCODERS --workdir RUN
"""

from ttig.config import Config, defaults


def get_config() -> Config:
    config = defaults()
    config.data.zoom = 1.0
    config.adam.update(beta1=0.8, beta2=0.99)
    config.text.update(embedding_width=32, width=32)
    config.image_encoder.backbone = "small"
    config.generator.update(image_size=64, width=8, noise_width=4, condition_width=16, residual_blocks=1)
    config.discriminator.update(width=8, norm="none", sees_mask=True)
    config.perceptual_network = "image_encoder"
    # A caption and a mask all but fix a toy scene, so the paired loss can lead. At the paper's DAMSM weight,
    # the generator would fool the small encoder with smears.
    config.loss.update(perceptual=1000.0, damsm=0.2, kl=0.1)
    config.pretrain.update(steps=250, batch_size=32, max_words=8, dropout=0.1, learning_rate=4e-3)
    config.pretrain.update(retrieval_samples=256, log_every=50, checkpoint_every=125)
    config.train.update(steps=1400, batch_size=8, max_words=8, log_every=100, checkpoint_every=700)
    config.train.update(generator_learning_rate=1e-2, discriminator_learning_rate=1e-3, calibration_batches=32)
    config.evaluate.fitted_photos = 1000
    return config
