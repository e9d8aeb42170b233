import dataclasses

import numpy as np
import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import ttig
from ttig.demo import canvas, examples, uploads
from ttig.demo.studio import Sketch
from ttig.sampling.model import Model
from ttig.storage.exported import Exported
from ttig.text.vocabulary import Vocabulary


@pytest.fixture(scope="module")
def exported(trained):
    return Exported.load(epath.Path(trained / "model"))


@given(arrays(np.uint8, (4, 4), elements=st.integers(0, len(canvas.BRUSHES))))
def test_strokes_survive_the_canvas(tile):
    strokes = np.tile(tile, (canvas.SIDE // 4, canvas.SIDE // 4))
    np.testing.assert_array_equal(canvas.read(canvas.show(strokes)), strokes)


@given(st.text(max_size=2).filter(lambda end: len(end) != 1 or end not in "0123456"))
def test_anything_else_is_refused(end):
    with pytest.raises(ttig.UserError, match="Reload the page"):
        canvas.read("0" * (canvas.SIDE**2 - 1) + end)


def test_an_uploaded_label_map_keeps_its_classes(exported, tmp_path):
    model = Model(dataclasses.replace(exported, classes=list("abcdefghi")))
    ids = np.uint8([[0, 9], [4, 4]]).repeat(canvas.SIDE // 2, 0).repeat(canvas.SIDE // 2, 1)
    Image.fromarray(ids).save(tmp_path / "ids.png")
    strokes, class_ids = uploads.strokes(str(tmp_path / "ids.png"), "", model, if_in_doubt=True)
    np.testing.assert_array_equal(Sketch(strokes, class_ids, 0, 1).mask, ids)
    Image.fromarray(np.arange(9, dtype=np.uint8).reshape(3, 3)).save(tmp_path / "ids.png")
    with pytest.raises(ttig.UserError, match="8 classes, and there are 6 brushes"):
        uploads.strokes(str(tmp_path / "ids.png"), "", model, if_in_doubt=True)


def test_examples_use_only_words_that_the_model_knows(exported):
    assert examples.choose(Model(exported))[0].caption == "a red ball on the grass"
    (example,) = examples.choose(Model(dataclasses.replace(exported, vocabulary=Vocabulary(["the", "kite", "box"]))))
    assert {example.caption, example.edited} <= {"kite", "box"}
