import pytest

from ttig.text.edits import ColourWords, ObjectEdits
from ttig.text.tagging import Tagged
from ttig.text.vocabulary import Vocabulary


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


def test_colours_are_replaced_by_others_that_objects_have():
    vocabulary = Vocabulary(["red", "blue", "green", "petals", "leaves"])
    captions = ["red petals", "blue petals", "red petals green leaves", "petals"]
    word_ids = [vocabulary.read(Tagged(text.split(), text.split()), 5, True).word_ids for text in captions]
    colours = ColourWords(vocabulary, captions, word_ids)
    assert colours.named == ["red", "blue", None, None]
    recoloured = [vocabulary.spell(colours.apply(ids, number)) for number, ids in enumerate(word_ids)]
    assert recoloured == ["blue petals", "red petals", "blue petals blue leaves", "petals"]


def test_models_that_read_less_are_asked_for_the_same_colours():
    vocabulary = Vocabulary(["red", "blue", "green", "petals", "leaves"])
    captions = ["Red petals", "blue petals", "green leaves red petals", "petals blue"]

    def asked(max_words):
        tagged = [Tagged(text.lower().split(), text.lower().split()) for text in captions]
        return ColourWords(vocabulary, captions, [vocabulary.read(each, max_words, True).word_ids for each in tagged])

    assert asked(1).named == asked(5).named == ["red", "blue", None, "blue"]
    assert asked(5).replacements == ["blue", "red", "blue", "red"]
    assert asked(1).replacements == ["blue", "red", "blue", None]
