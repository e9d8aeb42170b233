"""The mask probe and the fitted judge, on features whose meaning is known."""

import numpy as np

from ttig.evaluation.fitted_judge import FittedJudge
from ttig.segmentation import probe
from ttig.segmentation.features import Features

rng = np.random.default_rng(0)


def test_the_probe_recovers_each_pixel_of_a_cell_and_ignores_padding():
    masks = np.uint8(rng.random((260, 16, 16)) < 0.3)
    in_cells = np.stack([masks[:, row::2, column::2] for row in (0, 1) for column in (0, 1)], axis=-1)
    cells = np.float32(5 + in_cells @ np.linalg.qr(rng.normal(size=(7, 4)))[0].T)
    wrong_padding = np.concatenate([masks[:100], 1 - masks[100:250]])
    params = probe.fit(probe.sums(cells[:250], wrong_padding, np.arange(250) < 100), photos=100)
    np.testing.assert_array_equal(probe.found_objects(params, cells[250:]), masks[250:])


def test_the_judge_matches_unseen_photos_with_their_words():
    words, looks = np.array(["red", "blue", "zebra", "café", "striped"]), rng.normal(size=(5, 12))
    shown = rng.integers(5, size=340)
    features = np.float32(3 + looks[shown] + 0.3 * rng.normal(size=(340, 12)))
    fitted = FittedJudge.fit(features[:300], [[f"A {word} thing.", f"it is {word}"] for word in words[shown[:300]]])
    judge = FittedJudge.from_arrays(fitted.as_arrays())
    sentences, wording = judge.read([*(f"a {word} thing" for word in words), "thing, a RED unheard-of!"])
    seen = judge.look(judge.image_encoder, None, None, Features(features[300:], None))
    np.testing.assert_array_equal(np.argmax(seen @ sentences[:5].T, axis=1), shown[300:])
    assert wording[5] == wording[0] != wording[1]
