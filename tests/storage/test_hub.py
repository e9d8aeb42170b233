"""Loads models through the real client, from a local server that answers as Hugging Face's does."""

import hashlib
import http.server
import threading

import numpy as np
import pytest
from huggingface_hub import constants

import ttig

COMMIT = "a" * 40


@pytest.fixture
def hub(trained, tmp_path, monkeypatch):
    """The files of the repository "lab/toy", and the paths that were asked for."""
    files, asked = {file.name: file.read_bytes() for file in (trained / "model").iterdir()}, []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            repository, _, rest = self.path.partition("/resolve/")
            revision, _, name = rest.partition("/")
            known = {
                "Repo": repository == "/lab/toy",
                "Revision": revision in ("main", "v1", COMMIT),
                "Entry": name in files,
            }
            unknown = [part for part, found in known.items() if not found]
            content = b"" if unknown else files[name]
            headers = {
                "X-Repo-Commit": COMMIT,
                "ETag": hashlib.sha1(content).hexdigest(),
                "Content-Length": len(content),
            }
            self.send_response_only(404 if unknown else 200)
            if unknown:
                self.send_header("X-Error-Code", f"{unknown[0]}NotFound")
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.chdir(tmp_path)
        yield files, asked
        server.shutdown()


def test_a_repository_paints_as_its_folder_and_then_offline(hub, trained, monkeypatch):
    files, asked = hub
    files["weights.pickle"] = b"not ours"
    inputs = np.tri(16, dtype=bool), "a red ball"
    np.testing.assert_array_equal(
        ttig.load("lab/toy").generate(*inputs), ttig.load(trained / "model").generate(*inputs)
    )
    assert f"/lab/toy/resolve/{COMMIT}/generator.safetensors" in asked
    assert not any("pickle" in path for path in asked)
    assert ttig.load("hf://lab/toy@v1").size == 16
    assert asked[-1] == "/lab/toy/resolve/v1/ttig.json"
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert ttig.load("lab/toy").size == 16


def test_a_misspelt_path_is_not_sent_anywhere(hub, tmp_path):
    (tmp_path / "lab").mkdir()
    for name in ("lab/toy", "./other/toy", "toy", "a/b/c", tmp_path / "other/toy"):
        with pytest.raises(ttig.UserError, match="does not exist"):
            ttig.load(name)
    assert hub[1] == []


def test_what_is_wrong_with_a_repository_is_named(hub):
    with pytest.raises(ttig.UserError, match="lab/gone is neither a folder nor a Hugging Face repository"):
        ttig.load("lab/gone")
    with pytest.raises(ttig.UserError, match="lab/toy@v2 is not a folder, and cannot be fetched"):
        ttig.load("lab/toy@v2")
    del hub[0]["generator.safetensors"]
    with pytest.raises(ttig.UserError, match=r"lab/toy on Hugging Face has no generator\.safetensors"):
        ttig.load("lab/toy")
