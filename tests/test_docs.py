"""The manual agrees with the code, and the README runs."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import ROOT, code_blocks
from ttig import config
from ttig.cli.main import make_parser

PAGES = [str(page.relative_to(ROOT)) for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]]


def commands(page):
    lines = "".join(code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    source = ROOT / page
    for link in re.findall(r"(?:\]\(|src=\")(?!https:)([^)\"]+)", source.read_text()):
        name, _, anchor = link.partition("#")
        target = source.parent / name if name else source
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], link


def test_the_manual_shows_every_command_and_each_example_parses():
    shown = set()
    for page in PAGES:
        for program, *words in commands(page):
            if program == "ttig" and "--help" not in words:
                args, overrides = make_parser().parse_known_args(words)
                assert all(flag.startswith("--config.") for flag in overrides), words
                shown.add(words[0])
                if "config" in args and "$" not in args.config + "".join(overrides):
                    config.load(args.config, overrides)
            elif program == "make":
                assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
    assert shown == set(make_parser()._subparsers._group_actions[0].choices)


def test_the_configuration_page_lists_every_config_and_default():
    page = (ROOT / "docs/configuration.md").read_text()
    rows = dict(re.findall(r"^\| `([\w.]+)` \| ([^|]*?) \|[^|]*\|$", page, re.MULTILINE))
    defaults = config.flatten(config.defaults().to_dict())
    others = {key: value for key, value in defaults.items() if not key.startswith("loss.")}
    assert rows == {key: f"`{value}`" if value != "" else "" for key, value in others.items()}
    method = (ROOT / "docs/method.md").read_text()
    for name, weight in config.defaults().loss.items():
        assert re.search(rf"^\| `{name}` .*\| {weight:g} \|$|`{name}` \({weight:g}\)", method, re.MULTILINE), name
    assert all(re.search(f"`{name}[`:]", page) for name in config.presets())


@pytest.mark.slow
def test_the_readme_runs(tmp_path):
    """Fixtures run `make quickstart` and `make demo`, CI runs `make test`, and test_install.py pip and the demo."""
    _, sample, *others = commands("README.md")
    assert others == [["ttig", "demo"], ["make", "quickstart"], ["make", "demo"], ["make", "test"]]
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in [sample, *(["python", "-c", block] for block in code_blocks("README.md", "python"))]:
        subprocess.run(command, cwd=tmp_path, env=os.environ | path, check=True)
    petals = np.asarray(Image.open(ROOT / "docs/images/mask.png").resize((128, 128)))
    pink, red = (np.median(np.asarray(Image.open(tmp_path / name))[petals], 0) for name in ("flower.png", "rose.png"))
    assert pink[0] > pink[2] > pink[1]
    assert red[0] > 2 * max(red[1:])
