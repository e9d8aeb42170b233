"""Sources become one TFDS data set, which one tf.data pipeline reads."""
