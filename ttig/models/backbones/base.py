"""What a backbone is."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from ttig.models.towers import Weights


class Backbone(NamedTuple):
    """A network that takes images in [-1, 1], prepares them as it needs, and returns `Maps`.

    To serve as `perceptual_network`, it also needs a method `first_layer`, which returns its finest features.

    Attributes:
        build: Makes the module, from the `image_encoder` settings and the dtype to compute in.
        weights: With these it is frozen. Without, `pretrain` trains it.
        resizes: Whether it scales images to a size of its own. If not, it knows only the size that it was trained at.
    """

    build: Callable[[ConfigDict, DTypeLike], nn.Module]
    weights: Weights | None = None
    resizes: bool = False
