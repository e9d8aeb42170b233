"""Reads files that others have pickled, without running any code from them."""

import io
import pickle
from typing import Any, NoReturn

import numpy as np
from etils import epath

from ttig.errors import UserError


def read_state_dict(path: epath.Path) -> dict[str, np.ndarray]:
    try:
        import torch
    except ModuleNotFoundError:
        raise UserError(f'Reading {path} needs PyTorch. In the checkout, run: pip install ".[import]"') from None
    try:
        state = torch.load(io.BytesIO(path.read_bytes()), map_location="cpu", weights_only=True)
        return {name.removeprefix("module."): tensor.numpy() for name, tensor in state.items()}
    except OSError:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        raise UserError(f"{path} is not a PyTorch file of weights alone. It is damaged, or holds code.") from error


def read_plain_pickle(path: epath.Path) -> Any:
    """Only numbers, strings, lists and dicts."""

    class Plain(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> NoReturn:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")

    try:
        return Plain(io.BytesIO(path.read_bytes()), encoding="utf-8").load()
    except OSError:
        raise
    except Exception as error:
        raise UserError(f"{path} is not a pickle of plain data: {error}.") from error
