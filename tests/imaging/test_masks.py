import contextlib
import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from ttig.errors import UserError
from ttig.imaging import masks


def drawn():
    canvas = Image.new("1", (96, 64))
    pen = ImageDraw.Draw(canvas)
    pen.ellipse((10, 8, 50, 44), fill=1)
    pen.rectangle((62, 30, 95, 63), fill=1)
    return np.asarray(canvas)


OBJECTS = drawn()
GREY = OBJECTS * np.uint8(255)
TWO_IDS = np.uint8(OBJECTS * (1 + (np.arange(96) > 55)))
NOISE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), dtype=np.uint8)


def painted(inside, outside):
    return Image.fromarray(np.where(OBJECTS[..., None], inside, outside).astype(np.uint8))


def with_palette(ids, colours, **info):
    image = Image.fromarray(np.uint8(ids))
    image.putpalette(np.ravel(colours).tolist())
    image.info.update(info)
    return image


def voc(ids):
    colours = np.zeros((256, 3), int)
    colours[1], colours[2], colours[255] = (128, 0, 0), (0, 128, 0), (224, 224, 192)
    return with_palette(ids, colours)


def outlined(ids):
    return np.where(OBJECTS, ids, np.asarray(Image.fromarray(GREY).filter(ImageFilter.MaxFilter(5))))


def softened(radius):
    """Blurred, but with each pixel still on its own side of one half."""
    blurred = np.asarray(Image.fromarray(GREY).filter(ImageFilter.GaussianBlur(radius)))
    return np.where(OBJECTS, np.maximum(blurred, 128), np.minimum(blurred, 127))


PICTURES = {
    "1-bit": Image.fromarray(OBJECTS),
    "grey 0/1": Image.fromarray(np.uint8(OBJECTS)),
    "grey 0/255": Image.fromarray(GREY),
    "one class id": Image.fromarray(OBJECTS * np.uint8(17)),
    "off-white on off-black": Image.fromarray(OBJECTS * np.uint8(200) + 30),
    "16-bit 0/1": Image.fromarray(np.uint16(OBJECTS)),
    "16-bit 0/65535": Image.fromarray(OBJECTS * np.uint16(65535)),
    "16-bit soft": Image.fromarray(softened(2) * np.uint16(257)),
    "VOC palette": voc(outlined(TWO_IDS)),
    "grey palette": Image.fromarray(GREY).convert("P"),
    "palette with white first": with_palette(~OBJECTS, [(255, 255, 255), (0, 0, 0)]),
    "palette with red first": with_palette(~OBJECTS, [(255, 0, 0), (0, 0, 0)]),
    "palette with transparency": with_palette(OBJECTS, [(255, 255, 255), (0, 0, 0)], transparency=0),
    "RGB": painted([255] * 3, 0),
    "RGB 0/1": painted([1] * 3, 0),
    "red on black": painted([200, 0, 0], 0),
    "opaque RGBA": painted([255] * 4, [0, 0, 0, 255]),
    "grey and alpha": painted([255, 255], [0, 255]),
    "black on transparency": painted([0, 0, 0, 255], 0),
    "translucent brush": painted([255, 0, 0, 100], 0),
    "cut-out photo": Image.fromarray(np.dstack([NOISE, softened(1)])),
    "soft edges": Image.fromarray(softened(1)),
    "very soft edges": Image.fromarray(softened(4)),
}


@pytest.mark.parametrize("name", PICTURES)
def test_every_spelling_of_a_png_is_one_mask(name, tmp_path):
    PICTURES[name].save(tmp_path / "MASK.jpg", "PNG")
    np.testing.assert_array_equal(masks.read(tmp_path / "MASK.jpg"), OBJECTS)
    np.testing.assert_array_equal(masks.read(PICTURES[name]), OBJECTS)


@pytest.mark.parametrize("quality", [30, 50, 75, 95])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg(mode, quality, tmp_path):
    Image.fromarray(GREY).convert(mode).save(tmp_path / "mask.jpg", quality=quality)
    np.testing.assert_array_equal(masks.read(tmp_path / "mask.jpg"), OBJECTS)


@pytest.mark.parametrize("suffix", ["bmp", "gif", "tiff", "webp"])
def test_other_formats(suffix, tmp_path):
    PICTURES["RGB"].save(tmp_path / f"mask.{suffix}")
    np.testing.assert_array_equal(masks.read(tmp_path / f"mask.{suffix}"), OBJECTS)


@pytest.mark.parametrize(
    "array",
    [
        OBJECTS,
        OBJECTS * 1,
        OBJECTS * 1.0,
        OBJECTS * 255.0,
        softened(2) / 255,
        GREY[..., None],
        np.dstack([OBJECTS] * 3),
    ],
)
def test_arrays(array):
    np.testing.assert_array_equal(masks.read(array), OBJECTS)


@pytest.mark.parametrize(("value", "expected"), [(0, 0), (False, 0), (0.0, 0), (1, 1), (255, 1), (True, 1), (1.0, 1)])
def test_empty_and_full_masks(value, expected):
    assert np.all(masks.read(np.full((4, 5), value)) == expected)


def test_a_masks_own_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / "mask.png", exif=exif)
    np.testing.assert_array_equal(masks.read(tmp_path / "mask.png"), OBJECTS)


@pytest.mark.parametrize(
    ("mask", "background"),
    [
        (TWO_IDS, "0"),
        (outlined(TWO_IDS), "0, 255"),
        (np.where(OBJECTS, TWO_IDS - 1, 91 + np.arange(96) // 32 * 40), "91-255"),
        (voc(TWO_IDS).convert("RGB"), "#000000"),
        (painted([255, 0, 0], 255), "#FFFFFF"),
    ],
)
def test_an_ambiguous_mask_names_the_option_that_settles_it(mask, background):
    with pytest.raises(UserError, match=r"ambiguous.*--background"):
        masks.read(mask)
    np.testing.assert_array_equal(masks.read(mask, background), OBJECTS)


def saved(picture, file_format, **options):
    buffer = io.BytesIO()
    picture.save(buffer, file_format, **options)
    return Image.open(buffer)


def with_a_clear_row(picture):
    picture = picture.convert("RGBA")
    picture.paste((0, 0, 0, 0), (0, 0, picture.width, 1))
    return picture


SPELLINGS = {
    **{mode: lambda grey, mode=mode: Image.fromarray(grey).convert(mode) for mode in ("1", "L", "P", "LA", "RGB")},
    **{mode: lambda grey, mode=mode: Image.fromarray(grey).convert(mode) for mode in ("RGBA", "CMYK", "I", "F")},
    **{kind: lambda grey, kind=kind: saved(Image.fromarray(grey), kind) for kind in ("GIF", "WEBP", "JPEG", "BMP")},
    "12-bit": lambda grey: Image.fromarray((grey > 0) * np.uint16(4095)),
    "16-bit": lambda grey: Image.fromarray(grey * np.uint16(257)),
    "32-bit": lambda grey: saved(Image.fromarray((grey > 0) * np.int32(2**31 - 1)), "TIFF"),
    "float": lambda grey: saved(Image.fromarray(np.float32(grey / 255)), "TIFF"),
    "array": lambda grey: grey,
    "scan": lambda grey: Image.fromarray(np.uint8(grey * 0.7 + 35 + NOISE[..., 0] // 16)),
    "clear row": lambda grey: with_a_clear_row(Image.fromarray(grey)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@settings(max_examples=12)
@given(st.integers(1, 30), st.integers(0, 50), st.integers(8, 40), st.integers(8, 45), st.booleans())
def test_a_drawing_in_any_spelling_is_its_mask_or_a_question(spelling, top, left, height, width, on_white):
    objects = np.zeros_like(OBJECTS)
    objects[top : top + height, left : left + width] = True
    mask = SPELLINGS[spelling](np.uint8(255) * (objects != on_white))
    np.testing.assert_array_equal(masks.read(mask, "White" if on_white else "black"), objects)
    if on_white or spelling == "clear row":
        with pytest.raises(UserError, match=r"ambiguous.*--background"):
            masks.read(mask)
    elif spelling not in ("scan", "WEBP"):
        np.testing.assert_array_equal(masks.read(mask), objects)


@pytest.mark.parametrize(
    ("mask", "background"),
    [
        (saved(Image.fromarray(~GREY), "GIF"), "128-255"),
        (saved(Image.fromarray(~GREY), "WEBP"), "128-255"),
        (Image.fromarray(255 - softened(1)), "white"),
        (painted([255, 255, 0], 255), "white"),
        (Image.fromarray(np.uint8([[255] * 3, [0] * 3, [255, 200, 200]])[TWO_IDS]), "white"),
        (saved(Image.fromarray(np.uint8([[255] * 3, [0] * 3, [150] * 3])[TWO_IDS]), "JPEG", quality=95), "white"),
        (with_a_clear_row(painted([255, 0, 0], 0)), "black"),
        (np.where(OBJECTS, 1, 255), [0, 255]),
        (TWO_IDS, "black"),
        (TWO_IDS, 0),
        (~OBJECTS, "white"),
        (PICTURES["black on transparency"], "black"),
        (PICTURES["cut-out photo"], "transparent"),
    ],
)
def test_a_named_background(mask, background):
    np.testing.assert_array_equal(masks.read(mask, background), OBJECTS)


@pytest.mark.parametrize(
    ("mask", "background", "message"),
    [
        (with_a_clear_row(painted([255, 0, 0], 0)), None, "may not be a cut-out"),
        (ImageOps.expand(painted([255, 0, 0, 255], [255] * 4), 20), None, "may not be a cut-out"),
        (np.where(OBJECTS, 1, 255), None, "ambiguous"),
        (Image.fromarray(np.where(OBJECTS, 1, -1).astype(np.int32)), None, "from -1 to 1"),
        (~GREY * np.uint16(257), "128-255", "white or black"),
        (GREY, "transparent", "no transparency"),
        (GREY, "white,0", "alone"),
        ([[0, 1], [1]], None, "differ in length"),
        (Image.new("L", (0, 0)), None, "no pixels"),
        ("nul\0.png", None, "cannot be read"),
    ],
)
def test_a_refusal_names_its_cause(mask, background, message):
    with pytest.raises(UserError, match=message):
        masks.read(mask, background)


def test_the_grain_of_blank_paper_is_no_object():
    assert not masks.read(235 + NOISE[..., 0] // 16, "white").any()


def test_probabilities_are_cut_at_a_half():
    noise = np.random.default_rng(0).normal(0, 0.06, OBJECTS.shape)
    np.testing.assert_array_equal(masks.read(np.where(OBJECTS, 0.9, 0.1) + noise), OBJECTS)
    np.testing.assert_array_equal(masks.read(np.where(OBJECTS, 0.1, 0.9) + noise), ~OBJECTS)
    assert not masks.read(OBJECTS * 0.01).any()


def test_a_numpy_file_in_the_home_folder_is_read_and_never_unpickled(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    np.save(tmp_path / "mask.npy", OBJECTS)
    np.testing.assert_array_equal(masks.read("~/mask.npy"), OBJECTS)
    np.save(tmp_path / "mask.npy", OBJECTS.astype(object))
    with pytest.raises(UserError, match="not a whole array of numbers"):
        masks.read("~/mask.npy")


def test_real_label_maps_and_photos(real_data):
    maps = real_data / "label_maps"
    ids = np.asarray(Image.open(maps / "voc_palette.png"))
    np.testing.assert_array_equal(masks.read(maps / "voc_palette.png"), (ids != 0) & (ids != 255))
    stuff = maps / "cocostuff_grey.png"
    np.testing.assert_array_equal(masks.read(stuff, "91-255"), np.asarray(Image.open(stuff)) < 91)
    for file in [stuff, maps / "panoptic_rgb.png", *(real_data / "coco_sample").glob("*/*.jpg")]:
        with pytest.raises(UserError, match="--background"):
            masks.read(file)


def test_class_ids():
    for mask in (TWO_IDS, outlined(TWO_IDS), voc(outlined(TWO_IDS)), np.dstack([TWO_IDS] * 3)):
        np.testing.assert_array_equal(masks.read(mask, classes=3), TWO_IDS)
    for mask, message in [(GREY, "which class"), (OBJECTS, "which class"), (TWO_IDS * 2, "id 4"), (NOISE, "colours")]:
        with pytest.raises(UserError, match=message):
            masks.read(mask, classes=3)


def test_class_ids_with_a_named_background():
    np.testing.assert_array_equal(masks.read(np.where(OBJECTS, TWO_IDS, 255), "white", classes=3), TWO_IDS)
    np.testing.assert_array_equal(masks.read(TWO_IDS, "black", classes=3), TWO_IDS)
    assert not masks.read(0 * TWO_IDS, "255", classes=3).any()
    with pytest.raises(UserError, match="which class"):
        masks.read(~GREY, "white", classes=3)


def test_fitting_keeps_the_whole_mask_and_its_shape():
    fitted = masks.fit(OBJECTS.repeat(3, axis=0).repeat(3, axis=1), 96)
    np.testing.assert_array_equal(fitted, np.pad(OBJECTS, ((16, 16), (0, 0))))


def test_a_huge_file_is_refused_from_its_header(tmp_path):
    buffer = io.BytesIO()
    PICTURES["1-bit"].save(buffer, "PNG")
    png = bytearray(buffer.getvalue())
    for side in (9_000, 10_000, 60_000):
        png[16:24] = struct.pack(">II", side, side)
        png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
        (tmp_path / "huge.png").write_bytes(png)
        with pytest.raises(UserError, match="limit of 80,000,000 pixels"):
            masks.read(tmp_path / "huge.png")


@given(
    arrays.arrays(bool, arrays.array_shapes(min_dims=2, max_dims=2)),
    st.sampled_from(["u1", "u2", "i8", "f4"]),
    st.sampled_from([1, 255]),
)
def test_any_binary_array_reads_as_itself(objects, dtype, white):
    background = None if white == 1 else "black"
    np.testing.assert_array_equal(masks.read(objects.astype(dtype) * white, background), objects)


@given(
    arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, max_dims=4, min_side=0)),
    st.none() | st.text("0129-,#f "),
)
def test_any_array_gives_a_mask_or_a_user_error(array, background):
    with contextlib.suppress(UserError):
        assert masks.read(array, background).shape == array.shape[:2]


@given(
    st.sampled_from(["PNG", "JPEG", "GIF", "TIFF", "BMP"]), st.integers(0, 400), st.binary(max_size=4), st.booleans()
)
def test_any_damaged_file_gives_a_mask_or_a_user_error(tmp_path_factory, file_format, position, junk, truncated):
    file = tmp_path_factory.getbasetemp() / "damaged"
    PICTURES["grey 0/255"].save(file, file_format)
    content = file.read_bytes()
    file.write_bytes(content[:position] + junk + (b"" if truncated else content[position + len(junk) :]))
    with contextlib.suppress(UserError):
        assert masks.read(file).max() <= 1
