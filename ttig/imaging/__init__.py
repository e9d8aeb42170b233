"""Image files, the mask reader, and labelled sheets of pictures."""
