"""`make demo`, with the quickstart's model, in headless Chromium."""

import io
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

import ttig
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
    visitor.press("Clear")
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


def wait_for_paint(visitor, x, y):
    visitor.page.wait_for_function(
        f"document.querySelector('canvas')?.getContext('2d').getImageData({x}, {y}, 1, 1).data[3]"
    )


def saved(visitor, control):
    with visitor.page.expect_download() as download:
        control.click()
    return np.asarray(Image.open(download.value.path()))


def edit(visitor, caption, where):
    visitor.open_tab("Edit")
    visitor.type("New caption", caption)
    visitor.page.get_by_role("radio", name=where).check()
    visitor.press("Edit", "edited")
    visitor.wait()
    return visitor.picture("edited", 1)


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
    visitor.type("Caption", "")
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
    visitor.open_tab("Edit")
    visitor.page.get_by_role("radio", name="Teal").check()
    visitor.press("Edit", "edited")
    visitor.wait()
    assert shown(visitor.picture("edited", 0), *places) == ["white", "white", "water"]
    assert shown(visitor.picture("edited", 1), *places) == ["white", "orange", "water"]

    visitor.open_tab("A caption per brush")
    for label, text in {"Pink object": "a red box", "Teal object": "a blue box", "Setting": "on the sand"}.items():
        visitor.type(label, text)
    visitor.press("Compose", "composed")
    visitor.wait()
    assert shown(visitor.picture("composed"), *places) == ["red", "blue", "sand"]


def test_an_uploaded_mask_can_be_painted_over_and_erased(visitor, tmp_path):
    Image.fromarray(np.uint8([[30, 30, 90]] * 3)).save(tmp_path / "grey.png")
    visitor.upload("Upload a mask", tmp_path / "grey.png")
    problem = visitor.page.get_by_label("Problem")
    expect(problem).to_have_value(re.compile(r"^grey\.png is not black and white[^-/]*press Enter\.$"))
    expect(problem).to_be_in_viewport(ratio=1)
    assert problem.bounding_box()["y"] < 400
    visitor.type("Its background", "30")
    visitor.page.keyboard.press("Enter")
    wait_for_paint(visitor, 220, 9)
    expect(visitor.page.get_by_label("Its background")).to_have_value("")
    visitor.paint(LEFT)
    visitor.paint([(0.55, 0.3), (0.55, 0.7)])
    visitor.press("Undo")
    visitor.press("Eraser")
    visitor.paint([(0.85, 0.2)])
    picture = generate(visitor, "a yellow box at night")
    assert shown(picture, (0.3, 0.5), (0.55, 0.5), (0.85, 0.5), (0.85, 0.2)) == ["yellow", "night"] * 2


@pytest.mark.parametrize("size", [(512, 512), (640, 480)])
def test_an_upload_paints_what_sample_does_whatever_is_left_in_the_background_box(visitor, quickstart, tmp_path, size):
    rows, columns = np.ogrid[: size[1], : size[0]]
    Image.fromarray(np.hypot(rows - 251, columns - 263) < 141).save(tmp_path / "ball.png")
    visitor.type("Its background", "30")
    visitor.upload("Upload a mask", tmp_path / "ball.png")
    wait_for_paint(visitor, 128, 128)
    picture = generate(visitor, "a red ball at night")
    expected = ttig.load(quickstart / "model").generate(tmp_path / "ball.png", "a red ball at night", [0, 1, 2, 3])
    np.testing.assert_array_equal([picture, *(visitor.picture("seeds", index) for index in range(3))], expected)


def test_the_result_and_the_mask_can_be_saved_and_give_each_other(visitor, quickstart):
    visitor.paint(LEFT)
    picture = generate(visitor, "a red box at night")
    np.testing.assert_array_equal(saved(visitor, visitor.page.locator("#result").get_by_text("Save")), picture)
    mask = saved(visitor, visitor.page.get_by_role("button", name="Save the mask"))
    np.testing.assert_array_equal(ttig.load(quickstart / "model").generate(mask, "a red box at night"), picture)


def test_a_reload_keeps_the_painting_and_the_captions_even_after_a_lost_connection(visitor):
    visitor.page.context.set_offline(True)
    visitor.type("Caption", "a blue box on the sand")
    visitor.open_tab("Edit")
    visitor.type("New caption", "a white box on the sand")
    visitor.paint(RIGHT)
    visitor.page.wait_for_function(
        "Object.values(sessionStorage).some(text => text.includes('0111') && text.includes('white box'))"
    )
    visitor.page.context.set_offline(False)
    visitor.page.reload()
    expect(visitor.page.get_by_label("Caption", exact=True)).to_have_value("a blue box on the sand")
    wait_for_paint(visitor, 180, 90)
    visitor.press("Generate", "result")
    visitor.wait()
    assert shown(visitor.picture("result"), (0.3, 0.5), (0.7, 0.5)) == ["sand", "blue"]
    visitor.open_tab("Edit")
    expect(visitor.page.get_by_label("New caption")).to_have_value("a white box on the sand")


def test_messages_name_no_path_or_python_and_take_the_old_result_away(visitor, tmp_path):
    generate(visitor, "a red ball at night")
    visitor.type("Seed", "")
    visitor.press("Generate")
    expect(visitor.page.get_by_label("Problem")).to_have_value("Type a seed from 0 to 4294967295.")
    expect(visitor.page.locator(".pictures img")).to_have_count(0)
    (tmp_path / "notes.txt").write_text("no picture")
    visitor.upload("Upload a mask", tmp_path / "notes.txt")
    expect(visitor.page.get_by_label("Problem").first).to_have_value(re.compile(r"^notes\.txt is not an image[^/]*$"))


def test_edits_start_from_the_generated_image_add_up_and_leave_no_ring(visitor):
    visitor.page.get_by_role("button", name="a red ball on the grass").click()
    wait_for_paint(visitor, 128, 128)
    before = generate(visitor, "a blue ball on the grass")
    after = edit(visitor, "on the water", "The background")
    np.testing.assert_array_equal(visitor.picture("edited", 0), before)
    assert shown(after, (0.5, 0.5), (0.1, 0.1)) == ["blue", "water"]
    assert after[..., 0].max() < 110  # Neither blue nor water has much red.
    last = edit(visitor, "a yellow ball on the water", "All objects")
    np.testing.assert_array_equal(visitor.picture("edited", 0), after)
    assert shown(last, (0.5, 0.5), (0.1, 0.1)) == ["yellow", "water"]


def test_a_brush_that_names_its_own_setting_keeps_its_colour(visitor, quickstart):
    visitor.paint(LEFT)
    visitor.open_tab("A caption per brush")
    visitor.type("Pink object", "a blue ball at night")
    visitor.type("Setting", "on the sand")
    visitor.press("Compose", "composed")
    visitor.wait()
    picture = visitor.picture("composed")
    assert shown(picture, (0.3, 0.5), (0.7, 0.5)) == ["blue", "sand"]
    assert np.abs(picture[24:40, 17:21].mean(axis=(0, 1)) - toy.COLOURS["blue"]).max() < 20
    assert picture.max(axis=-1).min() > 100  # No night shows around it.


def test_a_second_click_during_a_slow_one_counts(visitor):
    held = []
    visitor.page.route("**/gradio_api/run/predict*", lambda route: route.continue_() if held else held.append(route))
    visitor.paint(LEFT)
    for caption in ("a red box at night", "a white box on the grass"):
        visitor.type("Caption", caption)
        visitor.press("Generate")
        visitor.page.wait_for_timeout(300)
    held[0].continue_()
    expect(visitor.page.locator("#attention figcaption")).to_have_text(["white", "box", "on", "grass"])
    assert shown(visitor.picture("result"), (0.3, 0.5), (0.7, 0.5)) == ["white", "grass"]


def test_on_a_dark_phone_the_words_are_legible_and_the_result_and_brushes_large(browser, server):
    phone = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True, "color_scheme": "dark"}
    visitor = Visitor(browser, server[0], **phone)
    generate(visitor, "a red ball on the grass")
    assert visitor.page.locator("#result img").bounding_box()["width"] >= 256
    for button in visitor.page.locator("#canvas button").all():
        assert min(button.bounding_box()["width"], button.bounding_box()["height"]) >= 44
    word = Image.open(io.BytesIO(visitor.page.locator("[data-fate=filtered]").first.screenshot())).convert("L")
    assert np.median(word) < 60
    assert np.max(word) > 200
    visitor.page.close()


def test_a_photo_is_repainted_with_its_mask_and_saved_at_its_size(visitor, tmp_path):
    scene = np.full((300, 400, 3), toy.GROUNDS["grass"].light, np.uint8)
    scene[100:200, 150:250] = toy.COLOURS["red"]
    Image.fromarray(scene).save(tmp_path / "photo.png")
    Image.fromarray(scene[..., 0] > 150).save(tmp_path / "mask.png")
    visitor.open_tab("Repaint a photo")
    visitor.press("Repaint")
    expect(visitor.page.get_by_label("Problem")).to_have_value("Upload a photo first.")
    visitor.upload("Upload a photo", tmp_path / "photo.png")
    expect(visitor.page.locator("#repainted img")).to_have_count(1)
    with visitor.page.expect_response("**/upload*"):
        visitor.upload("Upload its mask, if you have one", tmp_path / "mask.png")
    visitor.type("What it should show", "a blue box on the grass")
    visitor.press("Repaint")
    repainted = saved(visitor, visitor.page.locator("#repainted").get_by_text("Save"))
    assert repainted.shape == scene.shape
    assert shown(np.asarray(Image.fromarray(repainted).resize((64, 64))), (0.5, 0.5), (0.1, 0.1)) == ["blue", "grass"]


def test_eight_users_at_once_each_get_their_own_image(browser, server):
    wishes = [([*toy.COLOURS][n % 6], [*toy.GROUNDS][n % 4], n < 4) for n in range(8)]
    visitors = [Visitor(browser, server[0]) for _ in wishes]
    for visitor, (colour, ground, left) in zip(visitors, wishes, strict=True):
        visitor.press("Clear")
        visitor.paint(LEFT if left else RIGHT)
        visitor.type("Caption", f"a {colour} box {toy.GROUNDS[ground].phrase}")
    for visitor in visitors:
        visitor.press("Generate", "result")
    for visitor, (colour, ground, left) in zip(visitors, wishes, strict=True):
        visitor.wait()
        assert shown(visitor.picture("result"), (0.3, 0.5), (0.7, 0.5)) == [colour, ground][:: 1 if left else -1]
        visitor.page.close()
