"""Who can reach the page. A stand-in takes the place of Gradio's tunnel, so no link leaves this machine."""

import contextlib
import io
import re
import sys
import types

import gradio
import httpx
import pytest

import ttig
from tests.support import unpack_released
from ttig.demo import launch


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    unpack_released(2, folder := tmp_path_factory.mktemp("released"))
    return ttig.load(folder / "model")


@pytest.fixture
def tunnels(monkeypatch):
    """The ports that were opened to the public."""
    opened = []

    def open_tunnel(local_port, **_):
        opened.append(local_port)
        return "https://stand-in.invalid"

    monkeypatch.setattr(gradio.networking, "setup_tunnel", open_tunnel)
    yield opened
    gradio.close_all(verbose=False)


def test_in_colab_the_link_that_gradio_needs_is_behind_a_password(model, tunnels, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", types.ModuleType("google.colab"))
    with contextlib.redirect_stdout(io.StringIO()) as output:  # Under capsys, the server's start would close stderr.
        page = launch(model)
    assert tunnels == [page.server_port]
    printed = output.getvalue()
    assert "The demo is at https://stand-in.invalid" in printed
    user, password = re.search(r"Log in as (\w+), with the password (\S+)", printed).groups()
    with httpx.Client(base_url=page.local_url, trust_env=False) as visitor:
        visitor.post("login", data={"username": user, "password": "guess"})
        assert visitor.get("config").status_code == 401
        visitor.post("login", data={"username": user, "password": password})
        assert visitor.get("config").status_code == 200


def test_other_hosted_notebooks_get_no_link_unasked(model, tunnels, monkeypatch):
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", "Interactive")
    assert gradio.utils.is_hosted_notebook()
    assert not launch(model).auth
    assert tunnels == []
