"""Oxford Flowers-102 as its authors publish it, with the captions of Reed et al. (2016)."""

import re
from collections.abc import Sequence

import numpy as np
from etils import epath
from PIL import Image

from ttig.data.source import LeftOut, Pair, Source
from ttig.data.sources import rows, tree
from ttig.errors import UserError
from ttig.imaging import images

_PHOTO = re.compile(r"(?:^|/)jpg/image_([0-9]{5})\.jpg$")
_SEGMENTED = re.compile(r"(?:^|/)segmim/segmim_([0-9]{5})\.jpg$")
_TEXT = re.compile(r"(?:^|/)text_c10/class_[0-9]{5}/image_([0-9]{5})\.txt$")
_BLUE = np.array([0, 0, 254], np.int16)  # What the background is painted with.


def read(root: epath.Path, names: Sequence[str], options: rows.Options) -> Source | None:
    if not any(map(_SEGMENTED.search, names)):
        return None
    if options.background is not None or options.classes:
        raise UserError(f"--background and --classes are for mask files, and {root} holds Oxford's flowers.")
    photos, segmented, texts = (
        {found[1]: name for name in names if (found := pattern.search(name))} for pattern in (_PHOTO, _SEGMENTED, _TEXT)
    )
    if not photos or not texts:
        raise UserError(f"{root} has Oxford's segmim/. Unpack jpg/ and the captions' text_c10/ there too.")
    listing = rows.Listing("Oxford Flowers")
    listing.left_out["masks without a photo"] = len(segmented.keys() - photos.keys())
    listing.left_out["text files without a photo"] = len(texts.keys() - photos.keys())
    for number, name in photos.items():
        photo = rows.file_in(root, name)._replace(key=number)
        try:
            captions = tree.captions_in(root / texts[number]) if number in texts else []
            if number not in segmented:
                raise UserError(f"{photo.name} has no segmim_{number}.jpg.")
        except UserError as error:
            listing.faults.append(str(error))
            continue
        listing.left_out["photos without captions"] += not captions
        listing.rows += [rows.Row(photo.name, photo, rows.file_in(root, segmented[number]), text) for text in captions]
    result = rows.source(listing, options, _load)
    result.official = True
    return result


def _load(photo_file: rows.File, segmented_file: rows.File) -> Pair:
    """A pixel is flower if it is nearer to the photo's than to blue, which also holds for a blue flower."""
    photo, segmented = (images.to_rgb(images.read(file.path), file.name) for file in (photo_file, segmented_file))
    if photo.size != segmented.size:
        raise UserError(f"{photo_file.name} and {segmented_file.name} differ in size.")
    painted = np.asarray(segmented, np.int16)
    to_photo, to_blue = (np.abs(painted - other).sum(axis=-1) for other in (np.asarray(photo), _BLUE))
    if not (flower := to_photo < to_blue).any():
        raise LeftOut("photos whose segmentation is all background")
    return Pair(photo, Image.fromarray(flower.astype(np.uint8)))
