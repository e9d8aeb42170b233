"""The `coco` recipe in PyTorch: the yardstick for ttig's speed, and an independent check of its step."""
