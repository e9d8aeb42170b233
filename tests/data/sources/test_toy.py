import dataclasses

import numpy as np

from ttig.data.sources import toy

SCENES = [toy.scene("train", index) for index in range(400)]


def test_the_world_has_every_combination():
    assert {(s.colour, s.ground) for s in SCENES} == {(c, g) for c in toy.COLOURS for g in toy.GROUNDS}
    assert {(s.count, s.striped) for s in SCENES} == {(n, striped) for n in range(3) for striped in (False, True)}
    assert all(scene.objects.any() == (scene.count > 0) for scene in SCENES)


def test_scenes_repeat_within_a_stream_and_not_across_streams():
    np.testing.assert_array_equal(toy.scene("train", 7).render(), SCENES[7].render())
    seen = {scene.render().tobytes() for scene in SCENES}
    assert not any(toy.scene(stream, i).render().tobytes() in seen for stream in ("val", "test") for i in range(100))


def test_the_filter_keeps_the_meaning_and_drops_the_filler():
    tagger, dropped = toy.tagger(), set()
    for scene in SCENES:
        tokens, keep = tagger.tag(scene.caption)
        kept = {token for token, flag in zip(tokens, keep, strict=True) if flag}
        dropped |= set(tokens) - kept
        assert scene.ground in kept
        assert not scene.count or (scene.colour in kept and ("striped" in kept) == scene.striped)
    assert dropped == {"a", "an", "the", "two", "there", "we", "can", "quite", "alone", "here", "just"}


def test_captions_read_as_english():
    kite = dataclasses.replace(
        SCENES[0], count=1, noun="kite", colour="blue", striped=True, ground="night", wording="{thing} {place}"
    )
    assert kite.caption == "a striped blue kite at night"
    assert dataclasses.replace(kite, count=2, noun="box").caption == "two striped blue boxes at night"
