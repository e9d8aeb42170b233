"""Pre-training the encoders and training the GAN."""
