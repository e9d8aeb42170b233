"""Each form in which photos come, read as a `Source`."""
