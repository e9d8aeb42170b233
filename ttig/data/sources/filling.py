"""`--fill-masks`: makes the masks that photos lack, from the few that others have."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from etils import epath
from PIL import Image

from ttig import config as configs
from ttig.data.source import Pair, Record
from ttig.errors import UserError
from ttig.imaging import images
from ttig.segmentation.features import FeatureNetwork
from ttig.segmentation.segmenter import Segmenter

_LEAST_EXAMPLES, _MOST_EXAMPLES = 3, 100
_NETWORK, _INPUT_SIZE = "dinov2", 112


class Filler:
    """It learns from `examples`, which are records with masks."""

    def __init__(self, examples: Sequence[Record]) -> None:
        pairs = list(_sound_pairs(examples))
        if len(pairs) < _LEAST_EXAMPLES:
            raise UserError(
                f"--fill-masks needs at least {_LEAST_EXAMPLES} photos with sound masks, and found {len(pairs)}. "
                "Mask some more: about ten is good."
            )
        self.examples_used = len(pairs)
        self._segmenter = Segmenter.fit(FeatureNetwork.named(configs.defaults(), _NETWORK, _INPUT_SIZE), pairs)

    def record(self, name: str, photo: epath.Path, captions: Sequence[str]) -> Record:
        return Record(name, captions, functools.partial(self._load, name, photo))

    def _load(self, name: str, path: epath.Path) -> Pair:
        photo = images.read_photo(path, name)
        return Pair(photo, Image.fromarray(self._segmenter(photo).astype("uint8")))


def _sound_pairs(examples: Sequence[Record]) -> Iterator[tuple[Image.Image, Image.Image]]:
    """Shrunk, as there may be many large ones. `prepare` reports the faulty ones."""
    size = _INPUT_SIZE, _INPUT_SIZE
    for example in examples[:: len(examples) // (_MOST_EXAMPLES + 1) + 1]:
        with contextlib.suppress(UserError):
            photo, ids, _ = example.load()
            yield photo.resize(size, Image.Resampling.BICUBIC), ids.resize(size, Image.Resampling.NEAREST)
