import os
import pickle

import numpy as np
import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st

from ttig.errors import UserError
from ttig.storage.importers import pytorch

OLD_FORMAT = epath.Path(__file__).with_name("legacy.pth")  # From torch.save, with its zip format turned off.
CAPTIONS = [[[1, 2]], [[2]], {0: "<end>", 1: "a", 2: "café"}, {"<end>": 0, "a": 1, "café": 2}]


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class Runs:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    file = epath.Path(tmp_path / "captions.pickle")
    file.write_bytes(pickle.dumps(CAPTIONS, 2))
    assert pytorch.read_plain_pickle(file) == CAPTIONS
    file.write_bytes(pickle.dumps([Runs()], 2))
    with pytest.raises(UserError, match=r"would run posix\.mkdir"):
        pytorch.read_plain_pickle(file)
    with pytest.raises(UserError, match="holds code"):
        pytorch.read_state_dict(file)
    assert not (tmp_path / "ran").exists()


def test_weights_in_pytorchs_old_format_open_without_it():
    expected = {"w": np.arange(12, dtype=np.float32).reshape(3, 4).T[1:], "count": np.array(7)}
    np.testing.assert_equal(pytorch.read_state_dict(OLD_FORMAT), expected)


@given(cut=st.integers(0, len(OLD_FORMAT.read_bytes()) - 1))
def test_truncated_weights_are_a_user_error(tmp_path_factory, cut):
    file = epath.Path(tmp_path_factory.getbasetemp() / "cut.pth")
    file.write_bytes(OLD_FORMAT.read_bytes()[:cut])
    with pytest.raises(UserError, match="It is damaged"):
        pytorch.read_state_dict(file)


@given(cut=st.integers(0, 80))
def test_a_truncated_pickle_is_a_user_error(tmp_path_factory, cut):
    file = epath.Path(tmp_path_factory.getbasetemp() / "cut.pickle")
    file.write_bytes(pickle.dumps(CAPTIONS, 2)[:cut])
    with pytest.raises(UserError, match="not a pickle"):
        pytorch.read_plain_pickle(file)
