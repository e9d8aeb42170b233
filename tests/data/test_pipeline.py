import dataclasses
import functools

import numpy as np
import pytest
import tensorflow_datasets as tfds
from etils import epath
from PIL import Image

from tests.support import tiny_config
from ttig.data import order, prepare
from ttig.data.pipeline import Pipeline
from ttig.data.schema import Prepared
from ttig.data.source import Pair, Record, Source
from ttig.data.sources import toy

CAPTIONS = ["a red ball on the grass", "just two boxes", "there is a kite at night"]


def labelled(index):
    """A photo whose red and green give each pixel's column and row, and whose mask gives its 8×8 cell."""
    row, column = np.indices((40, 56) if index % 2 else (64, 40))
    photo = np.dstack([4 * column, 4 * row, np.full_like(row, 20 * index)])
    return Pair(Image.fromarray(np.uint8(photo)), Image.fromarray(np.uint8(row // 8 * 8 + column // 8)))


@pytest.fixture(scope="module", params=[True, False], ids=["png", "jpeg"])
def data(request, tmp_path_factory):
    records = [Record(str(index), CAPTIONS, functools.partial(labelled, index)) for index in range(12)]
    folder = epath.Path(tmp_path_factory.mktemp("data"))
    source = Source({"train": records[:10], "val": records[10:]}, ["cell"], toy.tagger(), lossless=request.param)
    prepare.prepare(source, folder, size=40)
    return Prepared.open(folder)


def batches(data, split="train", start=0, stop=15, **changes):
    config = tiny_config({"data.zoom": 1.25, "generator.image_size": 32} | changes)
    return list(Pipeline(data, data.vocabulary, config, 4, 5).batches(split, start, stop))


def column(some_batches, name):
    return np.concatenate([getattr(batch, name) for batch in some_batches])


@pytest.mark.parametrize("size", [32, 16, 64])
def test_crops_flips_and_scaling_keep_photo_and_mask_together(data, size):
    some = batches(data, **{"generator.image_size": size})
    images, cells = column(some, "image") / 4, column(some, "segmentation")
    # Every pixel's own coordinates lie in the cell that the mask names, give or take interpolation and JPEG.
    for offset in (images[..., 0] - (cells % 8 * 8 + 3.5), images[..., 1] - (cells // 8 * 8 + 3.5)):
        assert np.abs(offset).max() <= 3.5 + 1.3
        assert abs(offset.mean()) < 0.6  # Halving the size costs half a pixel. A shift would cost a whole one.
    assert 0.25 < np.mean(images[:, 0, 0, 0] > images[:, 0, -1, 0]) < 0.75
    assert len(np.unique(images[:, 0, 0, 1].round())) > 10


def test_held_out_photos_are_cropped_in_the_centre(data):
    (batch,) = batches(data, "val", stop=1)
    for image, index in zip(batch.image, batch.image_id, strict=True):
        photo = np.asarray(labelled(10 + index).photo)
        top, left = ((side - 32) // 2 for side in photo.shape[:2])
        assert np.abs(np.int16(image) - photo[top : top + 32, left : left + 32]).max() <= 6


def test_a_batch_is_a_function_of_seed_and_step(data):
    whole = batches(data)
    np.testing.assert_equal(batches(data, start=7), whole[7:])
    np.testing.assert_equal(
        batches(data, start=10**9, stop=10**9 + 2)[1], batches(data, start=10**9 + 1, stop=10**9 + 2)[0]
    )
    assert not np.array_equal(column(batches(data, seed=1), "image_id"), column(whole, "image_id"))


def test_each_epoch_shows_each_photo_once_and_captions_take_turns(data):
    some = batches(data)
    ids, words = column(some, "image_id"), [data.vocabulary.spell(row) for row in column(some, "word_ids")]
    epochs = ids.reshape(6, 10)
    assert (np.sort(epochs) == np.arange(10)).all()
    assert len(np.unique(epochs, axis=0)) == 6
    assert len(set(zip(ids[:30], words[:30], strict=True))) == 30
    assert set(words) == {"red ball on grass", "boxes", "is kite at night"}
    unfiltered = column(batches(data, stop=3, **{"text.pos_filter": False}), "word_ids")
    assert "just two boxes" in map(data.vocabulary.spell, unfiltered)


def test_a_batch_may_be_larger_than_the_data_set():
    assert np.bincount(order.picks(seed=0, step=1, batch_size=12, examples=3).example).tolist() == [4, 4, 4]


def test_plain_tfds_reads_the_folder(data):
    example = tfds.builder_from_directory(data.folder).as_data_source("train")[3]
    np.testing.assert_array_equal(example["segmentation"][..., 0], labelled(3).segmentation)
    assert (example["captions"]["tokens"][1], example["captions"]["keep"][1]) == (b"just two boxes", b"001")


def test_each_host_reads_its_rows_of_the_same_batch(data):
    pipeline = Pipeline(data, data.vocabulary, tiny_config({"data.zoom": 1.25}), 4, 5)
    (whole,) = pipeline.batches("train", 3, 4)
    (share,) = dataclasses.replace(pipeline, rows=np.array([1, 3])).batches("train", 3, 4)
    np.testing.assert_equal(tuple(share), tuple(column[1::2] for column in whole))
