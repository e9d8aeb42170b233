import errno
import resource
import signal

import numpy as np
import pytest
from etils import epath

from ttig.errors import UserError
from ttig.imaging import images
from ttig.storage import files, folders, results


@pytest.fixture
def full_disk():
    """No file can grow past the size that the function is called with."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    def attempt(write, room):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(UserError, match="Cannot write") as caught:
                write()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert caught.value.__cause__.errno == errno.EFBIG

    yield attempt
    signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_leaves_the_old_picture_and_the_old_results(tmp_path, full_disk):
    folder, noise = epath.Path(tmp_path), np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    images.write(folder / "a.png", 0 * noise)
    results.append(folder, {"step": 1})
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    full_disk(lambda: images.write(folder / "a.png", noise), 1000)
    full_disk(lambda: results.append(folder, {"step": "x" * 2000}), 1000)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_replaced_file_keeps_its_link_and_its_mode(tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to("private")
    files.write(epath.Path(tmp_path / "link"), b"new")
    assert ((tmp_path / "private").read_bytes(), (tmp_path / "private").stat().st_mode & 0o777) == (b"new", 0o600)


@pytest.mark.parametrize("exists", [False, True])
def test_a_second_writer_is_refused_at_once_and_a_killed_ones_draft_goes(tmp_path, exists):
    folder = epath.Path(tmp_path / "data [1]")
    if exists:
        folder.mkdir()
    (files.new_draft(folder) / "half").write_text("")
    with folders.creating(folder) as draft:
        (draft / "whole").write_text("")
        with pytest.raises(UserError, match="Another command"), folders.creating(folder):
            pass
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["data [1]", "whole"]
