"""Reads image files as people save them, and writes pictures."""

import io
import os
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import UInt8
from PIL import ExifTags, Image, UnidentifiedImageError

from ttig.errors import UserError

MAX_PIXELS = 80_000_000

_FRAME_MILLISECONDS = 120

# What turns stored pixels upright, by EXIF orientation.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read(path: str | os.PathLike[str]) -> Image.Image:
    """Decodes a file by its content, whatever its name, and leaves it as stored."""
    try:
        with epath.Path(path).open("rb") as file:
            image = Image.open(file)
            check_size(image.size, str(path))
            image.load()
            return image
    except FileNotFoundError:
        raise UserError(f"{path} does not exist.") from None
    except UnidentifiedImageError:
        raise UserError(f"{path} is not an image, or is in a format that Pillow cannot read.") from None
    except Image.DecompressionBombError:
        raise UserError(f"{path} has far more than the limit of {MAX_PIXELS:,} pixels. Scale it down.") from None
    except (OSError, SyntaxError) as error:  # Pillow raises SyntaxError on some broken PNGs.
        raise UserError(f"{path} cannot be read: {error}.") from error


def check_size(size: tuple[int, int], name: str) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise UserError(f"{name} is {size[0]}×{size[1]}, over the limit of {MAX_PIXELS:,} pixels. Scale it down.")


def exif_turn(image: Image.Image) -> Image.Transpose | None:
    """The turn that an image viewer would apply, if any."""
    return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def to_rgb(image: Image.Image) -> Image.Image:
    """8-bit RGB, with anything transparent on white."""
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def write(path: epath.Path, pixels: UInt8[np.ndarray, "H W *channels"]) -> None:
    """Saves a picture in the format that its name asks for."""
    _save(path, Image.fromarray(pixels))


def write_frames(path: epath.Path, frames: UInt8[np.ndarray, "F H W 3"]) -> None:
    """Saves a GIF that plays forth and back, or in any other format a strip."""
    if path.suffix.lower() != ".gif":
        return write(path, np.hstack(list(frames)))
    first, *others = map(Image.fromarray, [*frames, *frames[-2:0:-1]])
    _save(path, first, save_all=True, append_images=others, duration=_FRAME_MILLISECONDS, loop=0)


def format_of(path: epath.Path) -> str:
    file_format = Image.registered_extensions().get(path.suffix.lower(), "")
    if file_format not in Image.SAVE:
        raise UserError(f"Cannot tell an image format from the name {path}. End it in .png or .jpg.")
    return file_format


def _save(path: epath.Path, image: Image.Image, **options: Any) -> None:
    file_format, encoded = format_of(path), io.BytesIO()
    try:
        image.save(encoded, file_format, **options)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded.getvalue())
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error
