import tracemalloc
import types

import numpy as np
import pytest

from ttig.evaluation.blocks import in_blocks
from ttig.evaluation.classifier import Classifier
from ttig.evaluation.scores import SCORES, Block
from ttig.evaluation.scores.base import Captions
from ttig.metrics.distributions import Reference

rng = np.random.default_rng(0)
SENTENCES = rng.normal(size=(2503, 16))
SENTENCES /= np.linalg.norm(SENTENCES, axis=1, keepdims=True)
FEATURES, MASKS = rng.random((2503, 6)), rng.random((2503, 8, 8)) < 0.5
CLASSIFIER = Classifier({}, rng.normal(size=(7, 6)), np.zeros(7))


REFERENCE = Reference.empty(6).adding(FEATURES[:50] + 1)


def scores(overall, batch_size=64, sentences=SENTENCES, wording=None):
    ids = np.arange(len(sentences))
    captions = Captions(sentences, ids, ids if wording is None else wording)
    context = types.SimpleNamespace(samples=len(ids), captions=captions, classifier=CLASSIFIER, reference=REFERENCE)
    tallies = [score(context) for score in SCORES.values() if score.real_split]
    seen = {"inception": FEATURES, "judge": overall, "found_objects": MASKS, "true_objects": MASKS}
    padded = np.resize(ids, len(ids) + -len(ids) % batch_size).reshape(-1, batch_size)
    for block in in_blocks(({name: x[rows] for name, x in seen.items()} for rows in padded), len(ids)):
        for tally in tallies:
            tally.update(block)
    return {name: value for tally in tallies for name, value in tally.compute().items()}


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
    distance = SCORES["inception_distances"](types.SimpleNamespace(reference=REFERENCE))
    distance.update(Block(None, {"inception": FEATURES[:6]}))
    assert distance.compute()["fid"] is None
    assert distance.compute()["kid"] > 0
    distance.update(Block(None, {"inception": FEATURES[6:8]}))
    assert distance.compute()["fid"] == pytest.approx(6, rel=0.2)


def test_the_reference_does_not_grow_with_the_photos():
    tracemalloc.start()
    reference = Reference.empty(64)
    for _ in range(40):
        reference = reference.adding(np.ones((1000, 64)))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert reference.moments.samples == 40_000
    assert held < 6 * 1000 * 64 * 8
