import json

import nltk
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ttig.data.sources import toy
from ttig.errors import UserError
from ttig.text.tagging import Tagged, Tagger, tokenize
from ttig.text.vocabulary import Fate, Vocabulary

TOY_TAGGER = toy.tagger()


def kept(tagged):
    return " ".join(token for token, keep in zip(*tagged, strict=True) if keep)


@pytest.mark.parametrize(
    ("caption", "tokens"),
    [
        ("A MAN'S\nDog isn’t brown. It runs.", "a man 's dog is n't brown . it runs ."),
        ("ｒｅｄ\u00a0ball\u200b", "red ball"),
        ("a black/white 3.5 inch t-shirt", "a black / white 3.5 inch t-shirt"),
    ],
)
def test_tokens(caption, tokens):
    assert tokenize(caption) == tokens.split()


def test_an_endless_caption_is_refused():
    with pytest.raises(UserError, match="limit is 2,000"):
        tokenize("ball " * 1000)


@given(st.text())
def test_any_text_gives_plain_words_that_can_be_stored(caption):
    tokens, keep = TOY_TAGGER.tag(caption)
    assert len(tokens) == len(keep)
    assert all(token.split() == [token] and token.encode() for token in tokens)


def test_the_filter_keeps_nouns_prepositions_verbs_and_adjectives(english):
    assert kept(english.tag("A very large bus is parked next to its station.")) == "large bus is parked next station"


def test_a_stored_tagger_agrees_with_nltk_on_real_captions(english, real_data):
    restored = Tagger.from_json(json.loads(json.dumps(english.to_json())))
    for caption in json.loads((real_data / "captions.json").read_text())[::50]:
        tags = nltk.pos_tag(tokenize(caption))
        expected = [word for word, tag in tags if tag[:2] in ("NN", "IN", "VB", "JJ") and any(map(str.isalnum, word))]
        assert kept(restored.tag(caption)) == " ".join(expected)


def test_a_missing_tagger_says_where_to_put_one(monkeypatch, tmp_path):
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    with pytest.raises(UserError, match="NLTK_DATA"):
        Tagger.english()


def test_words_are_dropped_before_the_caption_is_cut():
    vocabulary = Vocabulary(["a", "ball", "on", "red"])
    caption = Tagged(["a", "huge", "red", "ball", "on"], [False, True, True, True, True])
    reading = vocabulary.read(caption, 2, pos_filter=True)
    assert reading.word_ids.tolist() == [4, 2]
    assert str(reading) == "kept: red ball; filtered: a; unknown: huge; cut off: on"
    assert vocabulary.read(caption, 5, pos_filter=False).word_ids.tolist() == [1, 4, 2, 3, 0]


@given(st.lists(st.tuples(st.sampled_from("abcxyz"), st.booleans())), st.integers(1, 6), st.booleans())
def test_ids_spell_the_kept_words(words, max_words, pos_filter):
    vocabulary = Vocabulary("ab").extended("cb")
    reading = vocabulary.read(Tagged([w for w, _ in words], [k for _, k in words]), max_words, pos_filter)
    expected = [word for word, keep in words if word in "abc" and (keep or not pos_filter)][:max_words]
    assert reading.word_ids.shape == (max_words,)
    assert vocabulary.spell(reading.word_ids).split() == reading.having(Fate.KEPT) == expected


def test_tags_equal_nltks_own(english, real_data):
    captions = json.loads((real_data / "captions.json").read_text())[::20]
    plain = nltk.tag.PerceptronTagger()
    assert [english._perceptron.tag(tokenize(text)) for text in captions] == [
        plain.tag(tokenize(text)) for text in captions
    ]


def test_new_words_take_a_place_but_no_id():
    caption = Tagged(["a", "zebra", "red", "ball"], [False, True, True, True])
    reading = Vocabulary(["ball", "red"]).read(caption, max_words=2, pos_filter=True, takes_new_words=True)
    assert str(reading) == "kept: red; new: zebra; filtered: a; cut off: ball"
    assert (reading.used, reading.word_ids.tolist()) == (["zebra", "red"], [2, 0])
