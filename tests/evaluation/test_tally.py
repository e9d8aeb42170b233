import tracemalloc

import numpy as np
import pytest

from ttig.evaluation import tally
from ttig.evaluation.classifier import Classifier
from ttig.text.edits import ObjectEdits
from ttig.text.tagging import Tagged
from ttig.text.vocabulary import Vocabulary

rng = np.random.default_rng(0)
SENTENCES = rng.normal(size=(2503, 16))
SENTENCES /= np.linalg.norm(SENTENCES, axis=1, keepdims=True)
FEATURES, MASKS = rng.random((2503, 6)), rng.random((2503, 8, 8)) < 0.5
CLASSIFIER = Classifier({}, rng.normal(size=(7, 6)), np.zeros(7))


def scores(overall, batch_size=64, sentences=SENTENCES, wording=None):
    ids = np.arange(len(sentences))
    counted = tally.Tally(tally.Captions(sentences, ids, ids if wording is None else wording), CLASSIFIER)
    distance = tally.Distance(tally.Reference.empty(6).adding(FEATURES[:50] + 1))
    padded = np.resize(ids, len(ids) + -len(ids) % batch_size).reshape(-1, batch_size)
    batches = (tally.Seen(FEATURES[rows], overall[rows], MASKS[rows], MASKS[rows]) for rows in padded)
    for numbers, seen in tally.in_blocks(batches, len(ids)):
        counted.add(numbers, seen)
        distance.add(seen.features)
    return counted.scores() | distance.scores()


def test_a_perfect_judge_scores_all_and_shuffled_captions_chance():
    perfect = scores(SENTENCES)
    assert (perfect["r_precision"], perfect["r_precision_std"], perfect["mask_iou"]) == (1, 0, 1)
    assert perfect["shuffled_mask_iou"] == pytest.approx(1 / 3, abs=0.01)
    assert scores(rng.permutation(SENTENCES))["r_precision"] == pytest.approx(0.01, abs=0.005)


def test_captions_that_the_judge_cannot_tell_apart_are_not_rivals():
    wording = np.arange(2503) % 7
    assert scores(SENTENCES[wording], sentences=SENTENCES[wording], wording=wording)["r_precision"] == 1
    assert scores(SENTENCES[wording], sentences=SENTENCES[wording])["r_precision"] < 0.01


def test_no_score_depends_on_the_batch_size():
    noisy = SENTENCES + 0.4 * rng.normal(size=SENTENCES.shape)
    assert None not in scores(noisy).values()
    assert scores(noisy, 7) == scores(noisy, 1024)


def test_too_few_samples_for_fid_get_kid():
    distance = tally.Distance(tally.Reference.empty(6).adding(FEATURES[:50] + 1))
    distance.add(FEATURES[:6])
    assert distance.scores()["fid"] is None
    assert distance.scores()["kid"] > 0
    distance.add(FEATURES[6:8])
    assert distance.scores()["fid"] == pytest.approx(6, rel=0.2)


def test_the_reference_does_not_grow_with_the_photos():
    tracemalloc.start()
    reference = tally.Reference.empty(64)
    for _ in range(40):
        reference = reference.adding(np.ones((1000, 64)))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert reference.moments.samples == 40_000
    assert held < 6 * 1000 * 64 * 8


@pytest.mark.parametrize(
    ("caption", "edited"),
    [
        ("blue sky over red buses", "blue sky over blue buses"),
        ("blue sky over bus", "blue sky over dog"),
        ("blue sky", "blue sky"),
    ],
)
def test_an_edit_changes_one_word_about_an_object(caption, edited):
    vocabulary = Vocabulary(["blue", "sky", "over", "red", "bus", "buses", "dog"])
    word_ids = vocabulary.read(Tagged(caption.split(), caption.split()), 6, True).word_ids
    assert vocabulary.spell(ObjectEdits(vocabulary, ["Bus", "hot dog", "zebra"]).apply(word_ids, 0)) == edited
