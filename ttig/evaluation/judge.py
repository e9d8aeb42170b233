"""A pair of DAMSM encoders as R-precision's judge: a run's own, any others, or AttnGAN's."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence

import jax
import numpy as np
from etils import epath
from jaxtyping import Array, Float, Int, UInt8

from ttig import build, ops
from ttig import config as configs
from ttig.errors import UserError
from ttig.models.backbones import BACKBONES
from ttig.segmentation.features import Features
from ttig.storage import folders
from ttig.storage.encoders import Encoders
from ttig.storage.importers import attngan, pretrained
from ttig.structs import PADDING_ID, Params
from ttig.text.tagging import Tagged
from ttig.text.vocabulary import Vocabulary

_ATTNGAN_MAX_WORDS = 20  # As in its evaluation config.
_CAPTIONS_AT_ONCE = 250
_MOST_UNREAD_CAPTIONS = 0.1  # The share of which it may know no word.


@dataclasses.dataclass(frozen=True)
class Judge:
    name: str
    config: configs.Config
    split: Callable[[str], Tagged]  # Each judge tokenises in its own way.
    vocabulary: Vocabulary
    text_encoder: Params
    image_encoder: Params

    @classmethod
    def load(cls, folder: epath.Path) -> "Judge":
        """Opens a folder written by `ttig pretrain` or `ttig import-attngan`."""
        if folders.kind_of(folder) == folders.Kind.JUDGE:
            return cls._attngan(folder)
        return cls.of(Encoders.load(folder))

    @classmethod
    def of(cls, own: Encoders) -> "Judge":
        image_encoder = own.image_encoder | pretrained.frozen_backbone(own.config, own.towers)
        return cls(own.fingerprint(), own.config, own.tagger.tag, own.vocabulary, own.text_encoder, image_encoder)

    @classmethod
    def _attngan(cls, folder: epath.Path) -> "Judge":
        folders.read_metadata(folder, folders.Kind.JUDGE)
        weights, config = folders.read_weights(folder / attngan.WEIGHTS), configs.defaults()
        config.text.embedding_width = weights["text_encoder"]["embedding"]["embedding"].shape[1]
        config.text.width = len(weights["image_encoder"]["overall"]["bias"])
        config.pretrain.max_words = _ATTNGAN_MAX_WORDS
        name = f"AttnGAN, hash {folders.digest(weights)}"
        return cls(name, config, _attngan_words, folders.read_vocabulary(folder), **weights)

    def read(self, texts: Sequence[str]) -> tuple[Float[np.ndarray, "N D"], np.ndarray]:
        """A unit vector for each caption, and a number that is equal for those that it reads alike."""
        wordings, wording = np.unique(list(map(self.word_ids, texts)), axis=0, return_inverse=True)
        if np.mean(wordings[wording, 0] == PADDING_ID) > _MOST_UNREAD_CAPTIONS:
            raise UserError("The judge knows no word of many of the captions. Name another --judge.")
        return self.sentences(wordings)[wording], wording

    def word_ids(self, caption: str) -> Int[np.ndarray, " T"]:
        tagged = self.split(caption)
        return self.vocabulary.read(tagged, self.config.pretrain.max_words, self.config.text.pos_filter).word_ids

    def sentences(self, word_ids: Int[np.ndarray, "N T"]) -> Float[np.ndarray, "N D"]:
        """Unit vectors."""

        @jax.jit
        def encode(params: Params, chunk: Array) -> Array:
            with jax.default_matmul_precision("highest"):
                return ops.unit(self._networks.text_encoder.bind({"params": params})(chunk).sentence)

        return ops.in_chunks(functools.partial(encode, self.text_encoder), word_ids, _CAPTIONS_AT_ONCE)

    def look(
        self, params: Params, pixels: UInt8[Array, "B H W 3"], masks: UInt8[Array, "B H W"], seen: Features | None
    ) -> Float[Array, "B D"]:
        """Unit vectors. `params` is `image_encoder`, on the devices."""
        images, objects = ops.from_pixels(pixels), ops.objects_of(masks)
        if not BACKBONES[self.config.image_encoder.backbone].resizes:
            images = ops.resize(images, self.config.generator.image_size)
        return ops.unit(self._networks.image_encoder.bind({"params": params})(images, objects).overall)

    @functools.cached_property
    def _networks(self) -> build.Networks:
        return build.networks(build.in_float32(self.config), self.vocabulary.size)


def _attngan_words(caption: str) -> Tagged:
    """Runs of letters and digits, without their non-ASCII characters. None is filtered."""
    words = [word.encode("ascii", "ignore").decode() for word in re.findall(r"\w+", caption.lower())]
    return Tagged(words, [True] * len(words))
