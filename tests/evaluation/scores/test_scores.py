import types

import numpy as np
import pytest

from ttig.evaluation import tallies
from ttig.evaluation.blocks import in_blocks
from ttig.evaluation.classifier import Classifier
from ttig.evaluation.scores import SCORES, Block
from ttig.evaluation.scores.base import Captions

rng = np.random.default_rng(0)
SENTENCES = rng.normal(size=(2503, 16))
SENTENCES /= np.linalg.norm(SENTENCES, axis=1, keepdims=True)
FEATURES, MASKS = rng.random((2503, 6)), rng.random((2503, 8, 8)) < 0.5
CLASSIFIER = Classifier({}, rng.normal(size=(7, 6)), np.zeros(7))


REFERENCE = dict.fromkeys(("inception", "features"), FEATURES[:50] + 1)


def scores(overall, batch_size=64, sentences=SENTENCES, wording=None):
    ids = np.arange(len(sentences))
    captions = Captions(sentences, ids, ids if wording is None else wording)
    context = types.SimpleNamespace(samples=len(ids), captions=captions, classifier=CLASSIFIER, reference=REFERENCE)
    seen = {
        "inception": FEATURES,
        "features": FEATURES,
        "judge": overall,
        "found_objects": MASKS,
        "true_objects": MASKS,
    }
    padded = np.resize(ids, len(ids) + -len(ids) % batch_size).reshape(-1, batch_size)
    blocks = in_blocks(({name: x[rows] for name, x in seen.items()} for rows in padded), len(ids))
    return tallies.summed_up([score(context) for score in SCORES.values() if set(score.reads) <= set(seen)], blocks)


def test_a_perfect_judge_scores_all_and_shuffled_captions_chance():
    perfect = scores(SENTENCES)
    assert (perfect["r_precision"], perfect["r_precision_std"], perfect["mask_iou"]) == (1, 0, 1)
    assert perfect["shuffled_mask_iou"] == pytest.approx(1 / 3, abs=0.01)
    assert perfect["shuffled_r_precision"] == pytest.approx(0.01, abs=0.005)
    assert scores(rng.permutation(SENTENCES))["r_precision"] == pytest.approx(0.01, abs=0.005)


def test_captions_that_the_judge_cannot_tell_apart_are_not_rivals():
    wording = np.arange(2503) % 7
    assert scores(SENTENCES[wording], sentences=SENTENCES[wording], wording=wording)["r_precision"] == 1
    assert scores(SENTENCES[wording], sentences=SENTENCES[wording])["r_precision"] < 0.01


def test_no_score_depends_on_the_batch_size():
    noisy = SENTENCES + 0.4 * rng.normal(size=SENTENCES.shape)
    assert None not in scores(noisy).values()
    assert scores(noisy, 7) == scores(noisy, 1024)


@pytest.mark.parametrize("count", [10, 2503])
def test_every_score_has_an_error(count):
    found = scores(SENTENCES + rng.normal(size=SENTENCES.shape), sentences=SENTENCES[:count])
    names = [name for name in found if not name.endswith("_std")]
    assert {"fd", "kd", "precision", "recall", "fid", "kid", "is", "mask_iou"} < set(names)
    assert None not in [found[f"{name}_std"] for name in names]


def test_a_sample_is_asked_for_its_new_colour_and_a_photo_for_its_own():
    words = types.SimpleNamespace(named=["red", "blue", None], replacements=["blue", "red", "blue"])
    red, blue = (np.full((3, 2, 2, 3), rgb, np.uint8) for rgb in ((255, 0, 0), (0, 0, 255)))
    photos = {"pixels": red, "objects": np.ones((3, 2, 2), bool)}
    for seen, expected in ((photos, 1 / 2), (photos | {"recoloured_pixels": blue}, 2 / 3)):
        score = SCORES["colour"](types.SimpleNamespace(colour_words=words))
        assert tallies.summed_up([score], [Block(np.arange(3), seen)])["colour"] == pytest.approx(expected)
