"""Reads image files as people save them, and writes pictures."""

import contextlib
import io
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import UInt8
from PIL import ExifTags, Image, UnidentifiedImageError

from ttig.errors import UserError, as_os_errors
from ttig.storage import files

type Photo = str | os.PathLike[str] | Image.Image | np.ndarray

MAX_PIXELS = 80_000_000

_FRAME_MILLISECONDS = 120
_PHOTO_OPTIONS = {"quality": 95, "compress_level": 1}  # PNG's default level is slow on a large photo.
_DEPTHS = (8, 10, 12, 14, 16, 24, 31, 32)
_UNUSED_HIGH_BITS = 64  # If no high byte reaches this, the data have at most 14 bits.
_BRIGHTEST_FLOAT = 4  # Floats below this run from 0 to 1, with highlights. Others are whole levels.
_UNDERSHOOT = 0.1  # How far sharpening may go below black, as a share of the brightest value.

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


def read(path: str | os.PathLike[str], name: str | None = None) -> Image.Image:
    """Decodes a file by its content, whatever its name, and leaves it as stored. Messages call it `name`."""
    name = name or os.fspath(path)
    with blaming(name), epath.Path(path).open("rb") as file:
        image = Image.open(file)
        check_size(image.size, name)
        for_low_bytes = [_for_low_bytes(tile) for tile in image.tile]
        image.load()
        if for_low_bytes and all(for_low_bytes) and np.asarray(image)[..., :3].max() < _UNUSED_HIGH_BITS:
            low = Image.open(file)
            low.tile = for_low_bytes
            pixels = np.array(image)
            pixels[..., :3] = _to_8_bits(256 * pixels[..., :3].astype(np.uint16) + np.asarray(low)[..., :3], name)
            image.paste(Image.fromarray(pixels))
        return image


def read_photo(photo: Photo, name: str | None = None) -> Image.Image:
    """Upright and in 8-bit RGB. Its `info` keeps the colour profile, if that still applies."""
    if isinstance(photo, str | os.PathLike):
        name = name or os.fspath(photo)
        photo = read(os.path.expanduser(photo), name)
    name = name or "The photo"
    if not isinstance(photo, Image.Image):
        photo = _from_pixels(photo)
    check_size(photo.size, name)
    with blaming(name):
        turn, stored = exif_turn(photo), to_rgb(photo, name)
        upright = stored.copy() if turn is None else stored.transpose(turn)
    upright.info = {"icc_profile": photo.info.get("icc_profile") if photo.mode in ("RGB", "RGBA", "P") else None}
    return upright


def _from_pixels(photo: Any) -> Image.Image:
    pixels = np.asarray(photo) if hasattr(photo, "shape") else np.asarray(None)
    is_picture = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[-1] in (3, 4))
    if not is_picture or pixels.dtype != np.uint8:
        found = f"{pixels.dtype} of shape {list(pixels.shape)}" if pixels.ndim else type(photo).__name__
        raise UserError(f"A photo is a path, a PIL image, or uint8 of shape [H, W, 3], and not {found}.")
    return Image.fromarray(pixels)


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turns a failure to read a picture into a message."""
    try:
        with as_os_errors():
            yield
    except UserError:
        raise
    except FileNotFoundError:
        raise UserError(f"{name} does not exist.") from None
    except UnidentifiedImageError:
        raise UserError(f"{name} is not an image, or is in a format that Pillow cannot read.") from None
    except Image.DecompressionBombError:
        raise UserError(f"{name} has far more than the limit of {MAX_PIXELS:,} pixels. Scale it down.") from None
    except OSError as error:
        raise UserError(f"{name} cannot be read: {error.strerror or error}.") from error
    except Exception as error:  # Pillow's decoders raise all kinds on a broken file.
        raise UserError(f"{name} cannot be read: it is damaged, or its name is not a file's.") from error


def check_size(size: tuple[int, int], name: str) -> None:
    if 0 in size:
        raise UserError(f"{name} is {size[0]}×{size[1]}, so it has no pixels.")
    if size[0] * size[1] > MAX_PIXELS:
        raise UserError(f"{name} is {size[0]}×{size[1]}, over the limit of {MAX_PIXELS:,} pixels. Scale it down.")


def exif_turn(image: Image.Image) -> Image.Transpose | None:
    """The turn that an image viewer would apply, if any."""
    return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def to_rgb(image: Image.Image, name: str = "The photo") -> Image.Image:
    """8-bit RGB, with anything transparent on white."""
    if image.mode.startswith(("I", "F")):  # Pillow would clip these instead of scaling them.
        image = Image.fromarray(_to_8_bits(np.asarray(image), name))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def write(path: epath.Path, pixels: UInt8[np.ndarray, "H W *channels"]) -> None:
    """Saves a picture in the format that its name asks for."""
    _save(path, Image.fromarray(pixels))


def write_photo(path: epath.Path, pixels: UInt8[np.ndarray, "H W 3"], like: Image.Image) -> None:
    """Likewise, with little loss, and with the colour profile of the photo that it was made from."""
    _save(path, Image.fromarray(pixels), **_PHOTO_OPTIONS, icc_profile=like.info.get("icc_profile"))


def write_frames(path: epath.Path, frames: UInt8[np.ndarray, "F H W 3"]) -> None:
    """Saves a GIF that plays forth and back, or in any other format a strip."""
    if path.suffix.lower() != ".gif":
        return write(path, np.hstack(list(frames)))
    first, *others = map(Image.fromarray, [*frames, *frames[-2:0:-1]])
    _save(path, first, save_all=True, append_images=others, duration=_FRAME_MILLISECONDS, loop=0)


def require_format(path: epath.Path, size: tuple[int, int] = (16, 16)) -> None:
    """Finds out, before the work, whether a picture of this size can be saved under this name."""
    _encode(path, Image.new("RGB", size))


def _save(path: epath.Path, image: Image.Image, **options: Any) -> None:
    content = _encode(path, image, **options)
    with files.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    files.write(path, content)


def _encode(path: epath.Path, image: Image.Image, **options: Any) -> bytes:
    file_format, encoded = Image.registered_extensions().get(path.suffix.lower(), ""), io.BytesIO()
    if file_format not in Image.SAVE:
        raise UserError(f"Cannot tell an image format from the name {path}. End it in .png or .jpg.")
    try:
        image.save(encoded, file_format, **options)
    except Exception as error:  # Each of Pillow's encoders has its own way to refuse.
        raise UserError(
            f"Cannot write {path}: {file_format} cannot hold a picture of {image.width:,}×{image.height:,} pixels. "
            "End the name in .png."
        ) from error
    return encoded.getvalue()


def _to_8_bits(values: np.ndarray, name: str) -> UInt8[np.ndarray, "..."]:
    """Cameras and scanners often leave a file's highest bits unused, so white is the least depth that holds all."""
    low, high = float(values.min()), float(values.max())
    whites = [2**bits - 1 for bits in _DEPTHS]
    if values.dtype.kind == "f" and high < _BRIGHTEST_FLOAT:
        whites, high = [1], min(high, 1)
    if not (-_UNDERSHOOT * high <= low and high <= whites[-1]):
        raise UserError(f"{name} has values from {low:g} to {high:g}, so its black is unknown. Save it with 8 bits.")
    white = next(white for white in whites if high <= white)
    return np.rint(values * np.float32(255 / white)).clip(0, 255).astype(np.uint8)


def _for_low_bytes(tile: Any) -> Any:
    """Pillow keeps only the high bytes of 16-bit colour. Told the other byte order, it keeps the low ones."""
    raw_mode, *rest = tile.args if isinstance(tile.args, tuple) and tile.args else (tile.args,)
    if not (found := re.fullmatch(r"(RGBA?;16)([BLN])", str(raw_mode))):
        return None
    swapped = found[1] + ("L" if found[2] == "B" else "B")
    return tile._replace(args=(swapped, *rest) if rest else swapped)
