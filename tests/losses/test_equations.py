"""Each loss against its equation, written naively in float64, with every axis a different size."""

import jax
import numpy as np
import pytest

from tests.support import random_text, softmax
from ttig import ops
from ttig.losses import (
    chamfer,
    colour,
    conditional,
    damsm,
    hinge,
    kl,
    mismatch,
    patch,
    perceptual,
    structure,
    word_level,
)
from ttig.structs import ImageFeatures

B, T, R, D = 4, 5, 6, 7
LENGTHS = [5, 1, 3, 2]
VALID = np.array([True, False, True, True])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def real(logits):
    return -np.mean(np.log(1 / (1 + np.exp(-np.float64(logits)))))


def fake(logits):
    return -np.mean(np.log(1 - 1 / (1 + np.exp(-np.float64(logits)))))


def cosine(a, b):
    return np.float64(a) @ b / np.linalg.norm(a) / np.linalg.norm(b)


def test_conditional(rng):
    ru, rc, fu, fc, wrong = rng.normal(size=(5, B)) * 3
    heads = conditional.Heads(ru, rc), conditional.Heads(fu, fc)
    expected = (real(ru) + real(rc)) / 2 + (fake(fu) + fake(fc) + fake(wrong[VALID])) / 3
    assert conditional.discriminator_loss(*heads, wrong, VALID) == pytest.approx(expected, rel=1e-5)
    assert conditional.generator_loss(heads[1]) == pytest.approx(real(fu) + real(fc), rel=1e-5)


def test_mismatch(rng):
    heads = [rng.normal(size=(B, side, side)) for side in (6, 3)]
    flat = [logits.ravel() for logits in heads]
    assert mismatch.text_loss(flat, VALID) == pytest.approx(sum(fake(logits[VALID]) for logits in heads), rel=1e-5)
    own, other = np.zeros((2, B, 12, 12, 1), np.float32)
    own[1, :8], other[1, 4:] = 1, 1  # They differ in the top and bottom thirds.
    own[2] = other[2] = 1
    expected = fake(heads[0][1, [0, 1, 4, 5]]) + fake(heads[1][1, [0, 2]])
    assert mismatch.mask_loss(flat, own, other) == pytest.approx(expected, rel=1e-5)
    assert mismatch.mask_loss(flat, own, own) == 0


def test_patch(rng):
    reals, fakes = rng.normal(size=(2, 3, B))
    expected = sum(map(real, reals)) + sum(map(fake, fakes))
    assert patch.discriminator_loss(reals, fakes) == pytest.approx(expected, rel=1e-5)
    assert patch.generator_loss(fakes) == pytest.approx(sum(map(real, fakes)), rel=1e-5)


def test_patches_are_crops_from_every_position():
    images = np.tile(np.arange(36.0).reshape(1, 6, 6, 1), (200, 1, 1, 1))
    crops = np.asarray(patch.random_crops(jax.random.key(0), images, 4))
    corners = [divmod(int(crop[0, 0, 0]), 6) for crop in crops]
    assert set(corners) == {(top, left) for top in range(3) for left in range(3)}
    for crop, (top, left) in zip(crops, corners, strict=True):
        np.testing.assert_array_equal(crop, images[0, top : top + 4, left : left + 4])


def test_composites(rng):
    photo, generated = rng.normal(size=(2, B, 5, 6, 3))
    s = rng.random((B, 5, 6, 1))
    first, second = structure.composites(photo, generated, s)
    np.testing.assert_allclose(first, s * generated + (1 - s) * photo, atol=1e-6)
    np.testing.assert_allclose(second, s * photo + (1 - s) * generated, atol=1e-6)


def test_structure_ignores_composites_that_are_almost_wholly_real(rng):
    objects = np.zeros((B, 20, 20, 1))
    objects[1], objects[2, :9], objects[3, 0, 0] = 1, 1, 1  # Empty, full, half, and one pixel.
    first, second = rng.normal(size=(2, B))
    kept = first[[1, 2]], second[[0, 2, 3]]
    assert structure.discriminator_loss(first, second, objects) == pytest.approx(sum(map(fake, kept)), rel=1e-5)
    assert structure.generator_loss(first, second, objects) == pytest.approx(sum(map(real, kept)), rel=1e-5)
    assert structure.discriminator_loss(first, second, 0 * objects) == pytest.approx(fake(second), rel=1e-5)


def test_word_level(rng):
    regions = rng.normal(size=(B, R, D))
    text, other = random_text(rng, LENGTHS, T, D), random_text(rng, LENGTHS[::-1], T, D)

    def match(text):
        logits = []
        for image, padded, word_mask in zip(regions, text.words, text.word_mask, strict=True):
            words = np.float64(padded[word_mask])
            found = [word @ (softmax(image @ word) @ image) for word in words]
            logits.append(softmax(words @ words.mean(axis=0)) @ found)
        return np.array(logits)

    expected = (real(match(text)) + fake(match(other)[VALID])) / 2
    np.testing.assert_allclose(word_level.match(regions, text), match(text), rtol=1e-4)
    assert word_level.discriminator_loss(regions, text, other, VALID) == pytest.approx(expected, rel=1e-4)
    assert word_level.generator_loss(regions, text) == pytest.approx(real(match(text)), rel=1e-4)


def test_damsm(rng):
    image = ImageFeatures(rng.normal(size=(B, R, D)), rng.normal(size=(B, D)))
    text = random_text(rng, LENGTHS, T, D)
    # Examples 0 and 1 share an image, and 1 and 3 their words.
    related = ops.related(np.array([7, 7, 8, 9]), np.array([[1, 2], [3, 0], [1, 3], [3, 0]]))
    rivals = {0: [0, 2, 3], 1: [1, 2], 2: [0, 1, 2, 3], 3: [0, 2, 3]}

    def word_score(i, j):
        words, regions = np.float64(text.words[j, : LENGTHS[j]]), image.regions[i]
        over_words = np.array([softmax(words @ region) for region in regions])
        contexts = [softmax(4 * over_words[:, t]) @ regions for t in range(len(words))]
        return np.log(sum(np.exp(5 * cosine(c, e)) for c, e in zip(contexts, words, strict=True)))

    def both_directions(score):
        total = 0
        for i, others in rivals.items():
            total -= np.log(softmax([10 * score(i, j) for j in others])[others.index(i)])
            total -= np.log(softmax([10 * score(j, i) for j in others])[others.index(i)])
        return total / B

    assert damsm.loss(image, text, related, 48, 4, 5, 10) == {
        "words": pytest.approx(both_directions(word_score), rel=1e-4),
        "sentence": pytest.approx(both_directions(lambda i, j: cosine(image.overall[i], text.sentence[j])), rel=1e-4),
    }


def test_damsm_in_groups_is_the_mean_over_equal_runs(rng):
    text = random_text(rng, [1, 2, 3] * 2, T, D)
    image, ids = ImageFeatures(rng.normal(size=(6, R, D)), rng.normal(size=(6, D))), np.array([0, 1, 2, 2, 4, 4])

    def total(rows, group_size):
        some = jax.tree.map(lambda x: x[rows], (image, text))
        return float(sum(damsm.loss(*some, ids[rows, None] == ids[rows], group_size, 4, 5, 10).values()))

    assert total(slice(6), 4) == pytest.approx((total(slice(3), 3) + total(slice(3, 6), 3)) / 2, rel=1e-5)


def test_damsm_has_finite_gradients_at_zero_vectors(rng):
    text = random_text(rng, LENGTHS, T, D)

    def total(image, words):
        return sum(damsm.loss(image, text._replace(words=words), np.ones((B, B), bool), B, 4, 5, 10).values())

    grads = jax.grad(total, (0, 1))(ImageFeatures(np.zeros((B, R, D)), np.zeros((B, D))), 0 * text.words)
    assert all(np.isfinite(grad).all() for grad in jax.tree.leaves(grads))


def test_perceptual(rng):
    reals, fakes = ([rng.normal(size=(B, side, side + 1, 3)) for side in (2, 5)] for _ in range(2))
    expected = np.mean([np.mean((r - f) ** 2) for r, f in zip(reals, fakes, strict=True)])
    assert perceptual.loss(reals, fakes) == pytest.approx(expected, rel=1e-5)


def test_kl_equals_the_integral(rng):
    mean, log_variance = rng.normal(size=(2, B, D))
    x, dx = np.linspace(-40, 40, 20001, retstep=True)
    log_p = -((x[:, None, None] - mean) ** 2) / np.exp(log_variance) / 2 - (log_variance + np.log(2 * np.pi)) / 2
    log_q = -(x[:, None, None] ** 2) / 2 - np.log(2 * np.pi) / 2
    assert kl.loss(mean, log_variance) == pytest.approx((np.exp(log_p) * (log_p - log_q)).sum(0).mean() * dx, rel=1e-5)


def test_hinge(rng):
    heads = [2 * rng.normal(size=size) for size in (T, R)]
    assert hinge.all_as_real(heads) == pytest.approx(sum(np.mean([max(0, 1 - x) for x in head]) for head in heads))
    assert hinge.all_as_fake(heads) == pytest.approx(sum(np.mean([max(0, 1 + x) for x in head]) for head in heads))
    assert hinge.fooling(heads) == pytest.approx(-sum(np.mean(head) for head in heads), abs=1e-6)


def test_chamfer_matches_each_position_with_its_nearest(rng):
    photos, pictures = ([rng.normal(size=(B, side, 3, D)) for side in (2, 5)] for _ in range(2))
    expected = 0
    for photo_maps, picture_maps in zip(photos, pictures, strict=True):
        for a, b in zip(photo_maps.reshape(B, -1, D), picture_maps.reshape(B, -1, D), strict=True):
            for these, those in ((a, b), (b, a)):
                expected += np.mean([min(1 - cosine(x, y) for y in those) for x in these]) / B
    assert chamfer.loss(photos, pictures) == pytest.approx(expected, rel=1e-5)
    assert chamfer.loss(photos, [x[:, ::-1] for x in photos]) == pytest.approx(0, abs=1e-6)


def test_colour_compares_the_means_over_the_objects(rng):
    photos, pictures = rng.normal(size=(2, B, T, R, 3))
    masks = (rng.random((B, T, R)) < 0.5) & VALID[:, None, None]
    pairs = zip(photos[VALID], pictures[VALID], masks[VALID], strict=True)
    expected = sum(np.mean((a[mask].mean(axis=0) - b[mask].mean(axis=0)) ** 2) for a, b, mask in pairs) / B
    assert colour.loss(photos, pictures, np.float32(masks[..., None])) == pytest.approx(expected, rel=1e-5)
