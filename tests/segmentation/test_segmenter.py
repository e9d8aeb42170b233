"""A random network's maps do for the toy world, whose objects differ from their grounds in colour."""

import csv
import dataclasses

import numpy as np
import pytest
from etils import epath
from PIL import ExifTags, Image

import ttig
from tests.support import stored, ttig_command, write_photos
from ttig import config
from ttig.data.sources import filling, toy
from ttig.segmentation.features import FeatureNetwork
from ttig.segmentation.segmenter import Segmenter
from ttig.storage import hub
from ttig.storage.exported import Exported
from ttig.storage.probes import Probe


def iou(found, objects):
    return (1 + (found & objects).sum()) / (1 + (found | objects).sum())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The shipped model, with a probe for the toy world."""
    network = FeatureNetwork.named(config.defaults(), "vgg", 112)
    params = Segmenter.fit(network, [record.load()[:2] for record in toy.source(16, 1).splits["train"]]).params
    probe = Probe("vgg", 112, network.describe()["features_weights"], params)
    out = epath.Path(tmp_path_factory.mktemp("probed"))
    dataclasses.replace(Exported.load(hub.model_folder("flowers")), probe=probe).save(out)
    return out


def test_it_finds_the_objects_of_a_large_turned_photo(folder, tmp_path):
    model, scenes = ttig.load(folder), [toy.scene("unseen", number) for number in range(7)]
    assert np.median([iou(model.segment(scene.render()), scene.objects) for scene in scenes]) > 0.85
    photo, exif = Image.fromarray(scenes[0].render()).resize((1500, 1200)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "photo.png", exif=exif, compress_level=1)
    ttig_command("segment", "--model", folder, "--photo", tmp_path / "photo.png", "--out", tmp_path / "mask.png")
    found = np.asarray(Image.open(tmp_path / "mask.png")) > 0
    assert iou(found, np.asarray(Image.fromarray(scenes[0].objects).resize(photo.size))) > 0.75
    np.testing.assert_array_equal(model.repaint(photo, "red"), model.repaint(photo, "red", mask=found))


def test_a_damaged_probe_and_other_weights_are_refused(folder, tmp_path):
    exported = Exported.load(folder)
    dataclasses.replace(exported, probe=exported.probe._replace(digest="0")).save(epath.Path(tmp_path))
    with pytest.raises(ttig.UserError, match="training used others"):
        ttig.load(tmp_path).segment(np.zeros((9, 9, 3), np.uint8))
    (tmp_path / "probe.safetensors").write_bytes((folder / "probe.safetensors").read_bytes())
    with pytest.raises(ttig.UserError, match=r"probe\.safetensors is damaged"):
        ttig.load(tmp_path)


@pytest.mark.usefixtures("toy_english")
def test_missing_masks_are_offered_and_made_from_the_others(tmp_path, monkeypatch):
    def keep_masks(count):
        with open(manifest, "w", newline="") as file:
            csv.writer(file).writerows([header, *rows[:count], *([row[0], "", *row[2:]] for row in rows[count:])])

    monkeypatch.setattr(filling, "_NETWORK", "vgg")
    manifest = write_photos(tmp_path / "photos", 24, held_out=2)
    header, *rows = csv.reader(manifest.read_text().splitlines())
    keep_masks(2)
    with pytest.raises(ttig.UserError, match=r"at least 3 photos with sound masks, and found 2"):
        ttig.prepare(manifest, tmp_path / "data", fill_masks=True)
    keep_masks(16)
    with pytest.raises(ttig.UserError, match=r"line 18: there is no mask.*add fill_masks=True"):
        ttig.prepare(manifest, tmp_path / "data")
    assert ttig.prepare(manifest, tmp_path / "data", fill_masks=True)["form"].endswith("8 masks made from 16 examples")
    made = stored(tmp_path / "data")
    ious = [
        iou(made[photo].segmentation > 0, np.asarray(Image.open(manifest.parent / mask))) for photo, mask, *_ in rows
    ]
    assert min(ious[:16]) == 1
    assert np.mean(ious[16:]) > 0.75
