import pytest

from ttig.text.edits import ObjectEdits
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
