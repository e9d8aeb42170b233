"""Sampling from an exported model. It needs no TensorFlow, data set or network."""

import functools
import itertools
import numbers
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import jax
import numpy as np
from jaxtyping import Bool, Float, UInt8

from ttig import build
from ttig.errors import UserError
from ttig.imaging import images, masks
from ttig.models.blending import Areas
from ttig.sampling import arguments, backgrounds, repainting
from ttig.sampling.arguments import checked_seed, checked_share
from ttig.sampling.captions import CaptionReader
from ttig.sampling.sampler import Sampler, Scene
from ttig.sampling.trace import Trace
from ttig.sampling.word_vectors import WordVectors
from ttig.storage import hub
from ttig.storage.exported import Exported
from ttig.text.edits import COLOURS
from ttig.text.tagging import PLACE_WORDS
from ttig.text.vocabulary import Reading

if TYPE_CHECKING:
    from ttig.segmentation.segmenter import Segmenter

KEEP = 0.8  # `repaint`'s default.
MAX_PARTS = 16
MAX_FRAMES = 1_000


class Model:
    """A trained generator with its text encoder. `ttig.load` opens one."""

    def __init__(self, exported: Exported) -> None:
        self.config = exported.config
        self.size: int = self.config.generator.image_size
        self.classes = exported.classes
        self.vocabulary = exported.vocabulary
        self.tagger = exported.tagger
        painter = build.painter(self.config, self.vocabulary.size, len(self.classes))
        self._probe, self._word_vectors = exported.probe, WordVectors(exported)
        self._captions = CaptionReader(exported, self._word_vectors.takes_new_words)
        self._sampler = Sampler(painter, exported.text_encoder, exported.generator)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        """Opens a model, as `ttig.load` does.

        Args:
            path: "flowers", its folder, or its Hugging Face repository.

        Returns:
            The model.
        """
        return cls(Exported.load(hub.model_folder(path)))

    def read_caption(self, caption: str) -> Reading:
        """Shows what becomes of a caption's words.

        Args:
            caption: Any text.

        Returns:
            Which words the model gets, and which are new to it, filtered, unknown or cut off.
        """
        return self._captions.read(caption)

    def words_of(self, caption: str) -> list[str]:
        """Checks a caption.

        Args:
            caption: One with no usable word is refused.

        Returns:
            The words that the model gets.
        """
        return self._captions.usable_words(caption)

    def read_mask(self, mask: masks.Mask, background: masks.Background | None = None) -> UInt8[np.ndarray, "H W"]:
        """Shows what becomes of a mask.

        Args:
            mask: As for `generate`.
            background: As for `generate`.

        Returns:
            The mask as the model gets it: at the model's size, with 0 for the background.
        """
        return masks.fit(masks.read(mask, background, len(self.classes)), self.size)

    def generate(
        self,
        mask: masks.Mask | Sequence[masks.Mask],
        caption: str | Sequence[str],
        seed: int | Sequence[int] = 0,
        *,
        background: masks.Background | None = None,
        truncation: float = 1.0,
    ) -> UInt8[np.ndarray, "*B H W 3"]:
        """Makes an image that follows the mask and the caption.

        Lists make a batch, in which a single mask, caption or seed serves every item. Each item equals the
        single call. The seed alone fixes the noise, so editing the mask or the caption changes nothing else.

        Args:
            mask: A path, a PIL image or an array of any size. Objects are white, or hold their class id.
            caption: What to show.
            seed: From 0 to 2**32 - 1.
            background: For an ambiguous mask, "white", "black", or the values that are background, such as "0,255".
            truncation: Scales the noise, from 1 down to 0. Less gives more typical and less varied images.

        Returns:
            RGB pixels at the model's size. For lists, a first axis is added.
        """
        mask_list, caption_list, seed_list = (
            arguments.as_mask_list(mask),
            arguments.as_list(caption),
            arguments.as_list(seed),
        )
        if getattr(mask, "ndim", 0) == 3 and mask_list and not (caption_list or seed_list):
            arguments.require_no_channels(np.shape(mask_list))
        count = arguments.batch_size(masks=mask_list, captions=caption_list, seeds=seed_list)
        if count == 0:
            return np.zeros((0, self.size, self.size, 3), np.uint8)
        columns: tuple[list[Any], ...] = (
            [self.read_mask(item, background) for item in mask_list or [mask]],
            [self._word_vectors(self.words_of(item)) for item in caption_list or [caption]],
            [checked_seed(item) for item in seed_list or [seed]],
            [checked_share("truncation", truncation)],
        )
        rows = zip(*map(itertools.cycle, columns), strict=False)  # A single value repeats.
        pictures = self._sampler.sample([Scene._make(row) for row in itertools.islice(rows, count or 1)])
        return pictures[0] if count is None else pictures

    def edit(
        self,
        mask: masks.Mask,
        old_caption: str,
        new_caption: str,
        seed: int = 0,
        *,
        region: masks.Mask | None = None,
        region_background: masks.Background | None = None,
        background: masks.Background | None = None,
        truncation: float = 1.0,
        after: Sequence[tuple[masks.Mask, str]] = (),
    ) -> UInt8[np.ndarray, "H W 3"]:
        """Makes the image that `generate` makes for the old caption, except that a region follows the new one.

        Args:
            mask: As for `generate`.
            old_caption: That of the image to edit.
            new_caption: What the region is to show.
            seed: That of the image to edit.
            region: A black-and-white mask, of the mask's proportions. By default, the mask's objects.
            region_background: Is to the region what `background` is to the mask.
            background: As for `generate`.
            truncation: As for `generate`.
            after: Earlier edits of that image, from the first on, as pairs of a region and its caption.

        Returns:
            RGB pixels. Those over three rows or columns away from the region are as they were.
        """
        arguments.require_pairs(after, "earlier edits", least=0, most=MAX_PARTS - 1)
        ids = masks.read(mask, background, len(self.classes))
        edits = [*after, (region, new_caption)]
        regions = [ids if each is None else arguments.read_region(each, region_background, ids) for each, _ in edits]
        segmentation, *layers = self._fit_together([ids, *regions])
        if not layers[-1].any():
            raise UserError(f"The {'mask' if region is None else 'region'} is empty, so there is nothing to edit.")
        own, objects = _visible_parts(np.stack(layers)), segmentation > 0
        # A background's caption need not say what the objects are like, so it must not touch their edges.
        spared = objects & ~(own & objects).any(axis=(1, 2), keepdims=True)
        scene = self._scene(segmentation, old_caption, seed, truncation)
        return self._blend(scene, Areas._make((own, spared)), [self.words_of(caption) for _, caption in edits])

    def compose(
        self,
        parts: Sequence[tuple[masks.Mask, str]],
        setting: str,
        seed: int = 0,
        *,
        background: masks.Background | None = None,
        truncation: float = 1.0,
    ) -> UInt8[np.ndarray, "H W 3"]:
        """Makes an image in which each part is drawn as its own caption says.

        Args:
            parts: Pairs of a mask and a caption. Where they overlap, the later one is in front.
            setting: Describes the rest, such as "on the grass".
            seed: As for `generate`.
            background: As for `generate`, for every mask.
            truncation: As for `generate`.

        Returns:
            RGB pixels.
        """
        arguments.require_pairs(parts, "parts", least=1, most=MAX_PARTS)
        layers = np.stack(self._fit_together([masks.read(mask, background, len(self.classes)) for mask, _ in parts]))
        own = _visible_parts(layers)
        scene = self._scene(np.max(layers * own, axis=0), setting, seed, truncation)
        # The model has only seen captions of whole pictures, each with one setting. So a part gets the setting's words,
        # unless it names a place of its own, which then must not show around it.
        words = [self.words_of(caption) for _, caption in parts]
        has_place = np.array([not PLACE_WORDS.isdisjoint(each) for each in words])
        joined = [each if has else each + self.words_of(setting) for each, has in zip(words, has_place, strict=True)]
        return self._blend(scene, Areas._make((own, has_place[:, None, None] & ~own)), joined)

    def interpolate(
        self,
        mask: masks.Mask,
        caption: str | Sequence[str],
        seed: int | Sequence[int] = 0,
        frames: int = 8,
        *,
        background: masks.Background | None = None,
        truncation: float = 1.0,
    ) -> UInt8[np.ndarray, "frames H W 3"]:
        """Moves evenly between two captions, two seeds, or both.

        Args:
            mask: As for `generate`.
            caption: One, or a pair.
            seed: One, or a pair.
            frames: How many, with both ends.
            background: As for `generate`.
            truncation: As for `generate`.

        Returns:
            The frames' RGB pixels. The ends are `generate`'s images.
        """
        captions, seeds = arguments.both_ends(caption), arguments.both_ends(seed)
        if len(captions) != 2 or len(seeds) != 2 or (captions[0], seeds[0]) == (captions[1], seeds[1]):
            raise UserError("Give two different captions, two different seeds, or both, to move between.")
        if not isinstance(frames, numbers.Integral) or not 2 <= frames <= MAX_FRAMES:
            raise UserError(f"frames={frames!r} must be a whole number from 2 to {MAX_FRAMES:,}.")
        segmentation = self.read_mask(mask, background)
        start, end = (self._scene(segmentation, *each, truncation) for each in zip(captions, seeds, strict=True))
        return self._sampler.between(start, end, frames)

    def trace(
        self,
        mask: masks.Mask,
        caption: str,
        seed: int = 0,
        *,
        background: masks.Background | None = None,
        truncation: float = 1.0,
        graft: Float[np.ndarray, "_ _ C"] | None = None,
    ) -> Trace:
        """Makes one image, as `generate` does, and shows the work.

        Args:
            mask: As for `generate`.
            caption: As for `generate`.
            seed: As for `generate`.
            background: As for `generate`.
            truncation: As for `generate`.
            graft: Takes the place of the first stage's features.

        Returns:
            Each stage's image, each word's attention map, and the first stage's features.
        """
        scene = self._scene(self.read_mask(mask, background), caption, seed, truncation)
        work = jax.device_get(self._sampler.trace(scene, graft))
        return Trace(work.stages, list(zip(self.words_of(caption), work.attention, strict=False)), work.first_features)

    def segment(self, photo: images.Photo) -> Bool[np.ndarray, "H W"]:
        """Finds objects like those of the training photos. The first call downloads a frozen network.

        Args:
            photo: A path, a PIL image, or uint8 pixels. It is turned upright by its EXIF tag.

        Returns:
            A mask of the upright photo's size, which is true on the objects.
        """
        upright = images.read_photo(photo)
        return self._segmenter(upright)

    def repaint(
        self,
        photo: images.Photo,
        caption: str,
        seed: int = 0,
        *,
        mask: masks.Mask | None = None,
        where: Literal["objects", "background"] = "objects",
        keep: float = KEEP,
        background: masks.Background | None = None,
        truncation: float = 1.0,
    ) -> UInt8[np.ndarray, "H W 3"]:
        """Redraws a photo's objects, or its background, to follow a caption.

        Args:
            photo: As for `segment`.
            caption: What the region is to show.
            seed: As for `generate`.
            mask: The objects, in the upright photo's proportions. By default, those that `segment` finds.
            where: "objects" or "background".
            keep: How much of the photo's own structure stays. At 1 only its colours change. At 0 the region is the
                model's painting, with the photo's finest details.
            background: As for `generate`.
            truncation: As for `generate`.

        Returns:
            RGB pixels at the upright photo's size. Those more than five from the region are as they were.
        """
        if where not in ("objects", "background"):
            raise UserError(f'where={where!r} must be "objects" or "background".')
        keep, upright = float(checked_share("keep", keep)), images.read_photo(photo)
        scene = self._scene(np.zeros(0), caption, seed, truncation)  # Checked before any download.
        if mask is not None:
            ids = arguments.lined_up(masks.read(mask, background, len(self.classes)), upright.size)
        elif len(self.classes) > 1:
            raise UserError("This model takes class labels, which it cannot find by itself. Give a mask.")
        else:
            ids = self._segmenter(upright).astype(np.uint8)
        region = ids > 0 if where == "objects" else ids == 0
        if not region.any():
            cause = "The mask has" if mask is not None else "The model finds in the photo"
            raise UserError(f"{cause} no {where}, so there is nothing to repaint. Give a mask that has some.")
        searches = where == "background" and self.config.image_encoder.pooling == "objects"
        wanted = set(self.words_of(caption)).intersection(COLOURS) if searches else set()
        paint = functools.partial(backgrounds.paint, self._sampler, scene, wanted)
        return repainting.repaint(upright, ids, region, paint, self.size, keep)

    @functools.cached_property
    def _segmenter(self) -> "Segmenter":
        if not self._probe:
            raise UserError(
                "This model cannot find objects, as it was exported before `ttig evaluate` had scored its run. "
                "Give a mask, or evaluate the run and export it again."
            )
        from ttig.segmentation.segmenter import Segmenter  # Here, as sampling does without its slow imports.

        return Segmenter.load(self.config, self._probe)

    def _scene(self, segmentation: np.ndarray, caption: Any, seed: Any, truncation: Any) -> Scene:
        words = self._word_vectors(self.words_of(caption))
        return Scene._make((segmentation, words, checked_seed(seed), checked_share("truncation", truncation)))

    def _blend(self, scene: Scene, areas: Areas, words: Sequence[Sequence[str]]) -> UInt8[np.ndarray, "H W 3"]:
        return np.array(self._sampler.blend(scene, areas, [self._word_vectors(each) for each in words]))

    def _fit_together(self, layers: Sequence[np.ndarray]) -> list[UInt8[np.ndarray, "H W"]]:
        """Masks of one picture, which line up only if they have the same proportions."""
        if not arguments.have_one_shape([layer.shape for layer in layers]):
            sizes = " and ".join(dict.fromkeys(f"{layer.shape[1]}×{layer.shape[0]}" for layer in layers))
            raise UserError(f"Masks of {sizes} pixels do not line up. Draw them all on one canvas.")
        return [masks.fit(layer, self.size) for layer in layers]


def _visible_parts(layers: UInt8[np.ndarray, "K H W"]) -> Bool[np.ndarray, "K H W"]:
    """Later layers are in front."""
    depths = np.arange(1, len(layers) + 1)[:, None, None]
    return depths == np.max(depths * (layers > 0), axis=0)
