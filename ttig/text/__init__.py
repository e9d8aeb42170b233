"""From a caption to word ids: tokens, part-of-speech tags, the filter and the vocabulary."""
