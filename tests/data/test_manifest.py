import contextlib
import csv
import io
import json

import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st

from ttig.data import manifest
from ttig.data.sources import listed
from ttig.errors import UserError

CLEAN = 'image,mask,caption\na.jpg,a.png,"a red, round ball"\nb.jpg,b.png,café\n'
ROWS = [("a.jpg", "a.png", "a red, round ball", ""), ("b.jpg", "b.png", "café", "")]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = epath.Path(tmp_path_factory.mktemp("manifest") / "manifest.txt")

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        rows, faults = manifest.read(path, listed.COLUMNS)
        return [tuple(row.cells.values()) for row in rows], faults

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "My photos, 2026\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN + "image,mask,caption\n",
        CLEAN.replace("image,mask,caption", "Image Path,mask_path,text"),
        CLEAN.replace("image,mask,caption", "file_name,conditioning_image,prompt"),
        CLEAN.replace("image,mask,caption", "image,mask,caption,text,path"),
        "sep=;\nCaption; MASK ;Image;notes\na red, round ball;a.png;a.jpg;x\ncafé;b.png;b.jpg\n",
        "\timage\tmask\tcaption\n0\ta.jpg\ta.png\ta red, round ball\n1\tb.jpg\tb.png\tcafé\t\t",
        "\n\n".join(json.dumps(dict(zip(("Image", "mask", "caption"), row, strict=False))) for row in ROWS),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, text):
    assert read(text) == (ROWS, [])


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (CLEAN + "c.jpg,c.png,a red, round ball", "line 4: it has more cells"),
        (CLEAN + "c\0.jpg,c.png,a ball", "line 4: the image holds a NUL"),
        (CLEAN + "c.jpg,,", "line 4: there is no mask and no caption"),
        (CLEAN + 'c.jpg,c.png,"a ball\nd.jpg,d.png,a box\n', "line 4: a quote"),
        ('{"image": "a", "mask": "b", "caption": [7]}', "line 1: the caption is not text"),
        ('\n{"image": "a"', "line 2: it is not one whole JSON object"),
    ],
)
def test_a_faulty_row_is_named_by_its_line(read, text, fault):
    (found,) = read(text)[1]
    assert fault in found


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8"),
        ("a.jpg,a.png,ball", "no header"),
        ('[\n {"image": "a.jpg"}]', "JSON array"),
        ("image,mask,caption,caption", "two caption"),
        ("image,mask,text,prompt", "two caption columns, 'text' and 'prompt'"),
    ],
)
def test_an_unreadable_file_names_its_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.parametrize(
    "text",
    [
        '{"image": "a", "mask": "b", "captions": ["a ball", "it\'s red"]}',
        'image,mask,caption\na,b,"[""a ball"", ""it\'s red""]"',
        "image;mask;caption\na;b;['a ball', \"it's red\"]",
        "image;mask;caption\na;b;['a ball' \"it's red\"]",
        "image,mask,caption_1,caption 2,caption3\na,b,a ball,it's red,",
    ],
)
def test_a_row_may_hold_several_captions(read, text):
    assert read(text) == ([("a", "b", "a ball", ""), ("a", "b", "it's red", "")], [])


@given(st.lists(st.text("ab ,;|\t\n\"'é\u2028", min_size=1).map(str.strip).filter(bool)), st.sampled_from(",;\t|"))
def test_what_pythons_csv_writes_is_read_back(read, captions, separator):
    rows, text = [("a.jpg", "a.png", caption, "val") for caption in captions], io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("image", "mask", "caption", "split"), *rows])
    assert read(text.getvalue()) == (rows, [])


@given(st.sampled_from(["", "image,mask,caption\n", "{"]), st.text())
def test_any_text_gives_rows_faults_or_a_user_error(read, start, text):
    with contextlib.suppress(UserError):
        assert all(all(row[:3]) for row in read(start + text)[0])
