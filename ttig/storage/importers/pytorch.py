"""Reads files that others have pickled, without running any code from them."""

import collections
import io
import pickle
from typing import Any, NamedTuple, NoReturn

import numpy as np
from etils import epath

from ttig.errors import UserError

_STORAGE_TYPES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2", "LongStorage": "<i8"}
_LEADING_PICKLES = 3  # In the old format: a magic number, its version, and a description of the system.


def read_state_dict(path: epath.Path) -> dict[str, np.ndarray]:
    content = path.read_bytes()
    try:
        state = _read_zipped(content, path) if content.startswith(b"PK") else _read_old_format(content)
        return {name.removeprefix("module."): array for name, array in state.items()}
    except UserError:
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


def _read_zipped(content: bytes, path: epath.Path) -> dict[str, np.ndarray]:
    try:
        import torch
    except ModuleNotFoundError:
        raise UserError(f'Reading {path} needs PyTorch. In the checkout, run: pip install ".[import]"') from None
    state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    return {name: tensor.numpy() for name, tensor in state.items()}


class _View(NamedTuple):
    """A tensor of the old format, whose storage comes later in the file. Its numbers count elements."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def of(self, values: np.ndarray) -> np.ndarray:
        """NumPy refuses a view that reaches beyond its buffer."""
        if self.offset < 0:
            raise pickle.UnpicklingError("a tensor begins before its storage")
        strides = [stride * values.itemsize for stride in self.strides]
        return np.ndarray(self.shape, values.dtype, values, self.offset * values.itemsize, strides)


def _read_old_format(content: bytes) -> dict[str, np.ndarray]:
    """That of PyTorch before 1.6, and so of AttnGAN's and pytorch-fid's files. PyTorch no longer reads it safely."""
    file, dtypes = io.BytesIO(content), {}

    class Weights(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) == ("collections", "OrderedDict"):
                return collections.OrderedDict
            if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
                return lambda storage, offset, shape, strides, *_: _View(storage, offset, shape, strides)
            return _STORAGE_TYPES[name]

        def persistent_load(self, reference: Any) -> str:
            _, dtype, key, _, _, part_of_another = reference
            if part_of_another or dtype not in _STORAGE_TYPES.values():
                raise pickle.UnpicklingError("it has a kind of storage that ttig does not read")
            dtypes[key] = np.dtype(dtype)
            return key

    *_, views, keys = (Weights(file, encoding="latin1").load() for _ in range(_LEADING_PICKLES + 2))
    storages = {}
    for key in keys:
        count = int.from_bytes(file.read(8), "little")
        storages[key] = np.frombuffer(content, dtypes[key], count, file.tell())
        file.seek(storages[key].nbytes, io.SEEK_CUR)
    return {name: view.of(storages[view.storage]) for name, view in views.items()}
