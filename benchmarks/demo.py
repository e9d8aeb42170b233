"""Times the demo in headless Chromium, from each click to its image.

python -m benchmarks.demo --url URL --photo FILE
"""

import argparse
import base64
import contextlib
import io
import json
import shutil
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, sync_playwright

_COLOURS = ("red", "yellow", "white", "purple", "orange")

# Resolves with the milliseconds from a click to the load of the picture with the given id.
_STOPWATCH = """id => { window.waited = new Promise((done, fail) => {
    let start;
    addEventListener("click", () => start = performance.now(), {capture: true, once: true});
    document.addEventListener("load", e => e.target.closest?.("#" + id) && done(performance.now() - start), true);
    setTimeout(() => fail(Error("No picture came.")), 45000);
})}"""


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))


class Visitor:
    """One person at the demo's page."""

    def __init__(self, browser: Browser, url: str, **device: Any) -> None:
        device.setdefault("viewport", {"width": 1280, "height": 1050})
        self.page = browser.new_page(**device)
        self.page.set_default_timeout(45_000)
        self.requests: list[str] = []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto(url)
        self.page.locator("#canvas [aria-pressed=true]").wait_for()

    def upload(self, button: str, file: Path) -> None:
        with self.page.expect_file_chooser() as chooser:
            self.press(button)
        chooser.value.set_files(file)

    def paint(self, points: Sequence[tuple[float, float]]) -> None:
        """One stroke, through points given as shares of the canvas's width and height."""
        box: Any = self.page.locator("#canvas canvas").bounding_box()
        for index, (x, y) in enumerate(points):
            self.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=2)
            if index == 0:
                self.page.mouse.down()
        self.page.mouse.up()

    def open_tab(self, name: str) -> None:
        self.page.get_by_role("tab", name=name).click()

    def type(self, label: str, text: str) -> None:
        self.page.get_by_label(label, exact=True).fill(text)

    def press(self, button: str, picture: str | None = None) -> None:
        """`picture` names the one to `wait` for."""
        if picture:
            self.page.evaluate(_STOPWATCH, picture)
        self.page.get_by_role("button", name=button, exact=True).click()

    def wait(self) -> float:
        """Returns the seconds from the click to the picture."""
        return self.page.evaluate("window.waited") / 1000

    def picture(self, name: str, index: int = 0) -> np.ndarray:
        source: Any = self.page.locator(f"#{name} img").nth(index).get_attribute("src")
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))))


def time_clicks(visitor: Visitor, button: str, picture: str, caption_box: str) -> dict[str, float]:
    seconds = []
    for colour in _COLOURS * 2:
        visitor.type(caption_box, f"a flower with {colour} petals")
        time.sleep(1)
        visitor.press(button, picture)
        seconds.append(visitor.wait())
    first, *warm = seconds
    return {"first_s": first, "median_s": statistics.median(warm), "slowest_s": max(warm)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True, help="of a running `ttig demo`")
    parser.add_argument("--photo", type=Path, required=True, help="of a flower, to repaint")
    args = parser.parse_args()
    with chromium() as browser:
        visitor = Visitor(browser, args.url)
        timings = {"generate": time_clicks(visitor, "Generate", "result", "Caption")}
        visitor.open_tab("Edit")
        timings["edit"] = time_clicks(visitor, "Edit", "edited", "New caption")
        visitor.open_tab("A caption per brush")
        visitor.type("Setting", "green leaves")
        timings["compose"] = time_clicks(visitor, "Compose", "composed", "Pink object")
        visitor.open_tab("Repaint a photo")
        visitor.upload("Upload a photo", args.photo)
        visitor.page.locator("#repainted img").wait_for()
        timings["repaint"] = time_clicks(visitor, "Repaint", "repainted", "What it should show")
    print(json.dumps(timings, indent=2))


if __name__ == "__main__":
    main()
