import numpy as np
import pytest
from PIL import ImageColor

from ttig.metrics import colours

CSS = {
    "red": ["red", "crimson", "firebrick"],
    "orange": ["orange", "darkorange"],
    "yellow": ["yellow", "gold"],
    "green": ["green", "lime"],
    "blue": ["blue", "skyblue"],
    "purple": ["purple", "blueviolet"],
    "pink": ["pink", "hotpink"],
    "white": ["white", "ivory"],
    "black": ["black"],
    "brown": ["#6b3e1a"],
    None: ["dimgrey"],
}


@pytest.mark.parametrize("name", CSS)
def test_the_objects_colour_is_named_whatever_lies_around_them(name):
    for shade in CSS[name]:
        picture = np.full((3, 3, 3), (0, 200, 200), np.uint8)
        picture[0] = ImageColor.getrgb(shade)
        assert colours.commonest(picture, np.arange(9).reshape(3, 3) < 3) == name
