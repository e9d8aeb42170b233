"""The photo recipe at 64 px, for a few thousand photos of one kind of thing.

    ttig fit --config photos64 --source photos/manifest.csv --workdir WORK

It takes about half an hour on two CPU cores. docs/recipes.md has its scores.
"""

from ttig.config import Config, defaults


def get_config() -> Config:
    config = defaults()
    config.update(cpu_devices=2, optimizer="muon")
    config.data.update(zoom=9 / 8, resize="lanczos3")
    config.adam.update(beta1=0.0, beta2=0.99)
    config.text.update(encoder="minilm", embedding_width=64, width=64)
    config.image_encoder.update(backbone="resnet18", pooling="objects", input_size=96, resnet_blocks=6)
    config.image_encoder.variation_width = 24
    config.generator.update(architecture="styled", image_size=64, stages=1, width=24, noise_width=64, residual_blocks=3)
    config.discriminator.update(width=0, feature_head_width=48, feature_head_kind="deep", feature_head_loss="hinge")
    config.loss.update(perceptual=0.0, chamfer=2.0, colour=40.0, damsm=0.5)
    config.pretrain.update(steps=1000, batch_size=256, damsm_group=256, max_words=14, dropout=0.1)
    config.pretrain.update(learning_rate=4e-3, decay_per_epoch=1.0, cooldown=0.9, text_gradient_clip=10.0)
    config.pretrain.update(retrieval_samples=2000, log_every=250, checkpoint_every=1000)
    config.train.update(steps=3500, batch_size=16, max_words=14, cooldown=0.4, calibration_batches=24)
    config.train.update(generator_learning_rate=2.2e-3, discriminator_learning_rate=2.2e-3)
    config.train.update(log_every=100, checkpoint_every=500)
    config.sample.emphasis = 1.3
    config.evaluate.update(samples=200, fitted_photos=1000)
    return config
