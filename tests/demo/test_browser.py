"""`make demo`, with the quickstart's model, in headless Chromium."""

import os
import re
import signal
import socket
import subprocess

import numpy as np
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.demo import Visitor, chromium
from tests.support import ROOT
from ttig.data.sources import toy
from ttig.evaluation import toy_scores

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("quickstart")]
expect.set_options(timeout=30_000)

LEFT = [(0.3, 0.3), (0.3, 0.7)]
RIGHT = [(0.7, 0.3), (0.7, 0.7)]


@pytest.fixture(scope="module")
def server(quickstart):
    """Gradio's own variables must not widen what it listens on."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        env = os.environ | {"GRADIO_SERVER_PORT": str(probe.getsockname()[1]), "GRADIO_SERVER_NAME": "127.0.0.2"}
    command = ["make", "--silent", "demo", f"WORKDIR={quickstart}"]
    with subprocess.Popen(
        command, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as make:
        try:
            yield re.search(r"http://\S+", make.stdout.readline())[0], make
        finally:
            os.killpg(make.pid, signal.SIGTERM)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visitor(browser, server):
    visitor = Visitor(browser, server[0])
    yield visitor
    visitor.page.close()


def shown(picture, *places):
    """The toy world's name for what is at each (x, y), given as shares of the picture."""
    regions = np.zeros((len(places), 64, 64), bool)
    for region, (x, y) in zip(regions, places, strict=True):
        region[int(64 * y) - 2 : int(64 * y) + 2, int(64 * x) - 1 : int(64 * x) + 1] = True
    return toy_scores.commonest_names(np.stack([picture] * len(places)), regions).tolist()


def generate(visitor, caption):
    visitor.type("Caption", caption)
    visitor.press("Generate", "result")
    visitor.wait()
    return visitor.picture("result")


def test_a_painted_shape_gets_the_captions_colour(visitor, server):
    visitor.paint(LEFT)
    picture = generate(visitor, "a huge red ball on the grass")
    assert shown(picture, (0.3, 0.5), (0.7, 0.5)) == ["red", "grass"]
    words = " ".join(visitor.page.locator("#generate-words").inner_text().lower().split())
    assert "a filtered huge unknown red kept" in words
    expect(visitor.page.locator("#stages img")).to_have_count(3)
    expect(visitor.page.locator("#attention figcaption")).to_have_text(["red", "ball", "on", "grass"])
    assert [url for url in visitor.requests if not url.startswith((server[0], "blob:", "data:"))] == []


def test_it_listens_on_loopback_and_talks_to_nothing_else(server):
    connections = [c for process in psutil.Process(server[1].pid).children(True) for c in process.net_connections()]
    assert {c.laddr.ip for c in connections if c.status == "LISTEN"} == {"127.0.0.1"}
    assert {c.raddr.ip for c in connections if c.raddr} <= {"127.0.0.1"}


def test_it_works_behind_a_proxy_that_hides_its_address(browser, server):
    """As Colab's does: the server gets a Host that the browser cannot reach."""
    page = browser.new_page()
    hidden = {"host": "127.0.0.1:1"}
    page.route(f"{server[0]}**", lambda r: r.fulfill(response=r.fetch(headers=r.request.headers | hidden)))
    page.route("http://127.0.0.1:1/**", lambda route: route.abort())
    page.goto(server[0])
    assert page.evaluate("gradio_config.root") == "http://127.0.0.1:1"
    page.get_by_role("button", name="a red ball on the grass").click()
    expect(page.get_by_label("Caption", exact=True)).to_have_value("a red ball on the grass")
    page.get_by_label("Caption", exact=True).press("Enter")
    expect(page.locator("#result img")).to_have_js_property("naturalWidth", 64)
    page.unroute_all(behavior="ignoreErrors")
    page.close()


def test_an_empty_caption_gets_a_message_and_html_stays_text(visitor):
    visitor.press("Generate")
    problem = visitor.page.get_by_label("Problem")
    expect(problem).to_have_value("Type a caption first.")
    markup = "<img src=x onerror=window.ran=1><b id=mine>zz</b>${window.ran=2}{{zz}}"
    visitor.type("Caption", markup)
    visitor.press("Generate")
    expect(problem).to_have_value(re.compile(re.escape(f"The caption '{markup}' has no usable word")))
    assert shown(generate(visitor, f"{markup} at night"), (0.5, 0.5)) == ["night"]
    expect(problem).to_be_hidden()
    assert visitor.page.locator("#mine, img[src=x]").count() == 0
    assert visitor.page.evaluate("window.ran") is None


def test_editing_and_a_caption_for_each_brush(visitor):
    visitor.page.get_by_role("button", name="two white boxes on the water").click()
    expect(visitor.page.get_by_label("Caption", exact=True)).to_have_value("two white boxes on the water")
    places = (0.26, 0.62), (0.72, 0.38), (0.3, 0.15)
    visitor.page.get_by_role("tab", name="Edit").click()
    visitor.page.get_by_role("radio", name="Teal").check()
    visitor.press("Edit", "edited")
    visitor.wait()
    assert shown(visitor.picture("edited", 0), *places) == ["white", "white", "water"]
    assert shown(visitor.picture("edited", 1), *places) == ["white", "orange", "water"]

    visitor.page.get_by_role("tab", name="A caption per brush").click()
    for label, text in {"Pink object": "a red box", "Teal object": "a blue box", "Setting": "on the sand"}.items():
        visitor.type(label, text)
    visitor.press("Compose", "composed")
    visitor.wait()
    assert shown(visitor.picture("composed"), *places) == ["red", "blue", "sand"]


def test_an_uploaded_mask_can_be_painted_over_and_erased(visitor, tmp_path):
    def upload():
        with visitor.page.expect_file_chooser() as chooser:
            visitor.press("Upload a mask")
        chooser.value.set_files(tmp_path / "grey.png")

    Image.fromarray(np.uint8([[30, 30, 90]] * 3)).save(tmp_path / "grey.png")
    upload()
    expect(visitor.page.get_by_label("Problem")).to_have_value(re.compile(r"^grey\.png is not black and white"))
    visitor.type("Its background, if ambiguous", "30")
    upload()
    visitor.page.wait_for_function(
        "document.querySelector('canvas').getContext('2d').getImageData(220, 9, 1, 1).data[3]"
    )
    visitor.paint(LEFT)
    visitor.paint([(0.55, 0.3), (0.55, 0.7)])
    visitor.press("Undo")
    visitor.press("Eraser")
    visitor.paint([(0.85, 0.2)])
    picture = generate(visitor, "a yellow box at night")
    assert shown(picture, (0.3, 0.5), (0.55, 0.5), (0.85, 0.5), (0.85, 0.2)) == ["yellow", "night"] * 2


def test_eight_users_at_once_each_get_their_own_image(browser, server):
    wishes = [([*toy.COLOURS][n % 6], [*toy.GROUNDS][n % 4], n < 4) for n in range(8)]
    visitors = [Visitor(browser, server[0]) for _ in wishes]
    for visitor, (colour, ground, left) in zip(visitors, wishes, strict=True):
        visitor.paint(LEFT if left else RIGHT)
        visitor.type("Caption", f"a {colour} box {toy.GROUNDS[ground].phrase}")
    for visitor in visitors:
        visitor.press("Generate", "result")
    for visitor, (colour, ground, left) in zip(visitors, wishes, strict=True):
        visitor.wait()
        assert shown(visitor.picture("result"), (0.3, 0.5), (0.7, 0.5)) == [colour, ground][:: 1 if left else -1]
        visitor.page.close()
