"""Paints with an exported model. It needs no TensorFlow and no data set."""
