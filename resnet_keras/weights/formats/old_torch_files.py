"""What `torch.save` wrote before PyTorch 1.6, which PyTorch itself now reads only by running the file's code.

Such a file is five pickles, and then the bytes of each storage behind their count. The fourth pickle is what was
saved, and the fifth lists the storages. No name in it is ever imported.
"""

from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

# The unpickler in C reserves gigabytes for one damaged number in a file. This one, in Python, does not.
from pickle import _Unpickler
from typing import IO, Any, NamedTuple

import numpy as np

from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.formats.contents import StoredTensor

_COUNT_BYTES = 8
_DTYPES = {
    "BFloat16Storage": "bfloat16",
    "BoolStorage": "?",
    "ByteStorage": "u1",
    "CharStorage": "i1",
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "IntStorage": "<i4",
    "LongStorage": "<i8",
    "ShortStorage": "<i2",
}


class _Storage(NamedTuple):
    key: str
    dtype: np.dtype
    count: int  # type: ignore[assignment]
    start: int  # where a view of a larger storage begins, in values


def load(path: Path, stand_in_for: Callable[[str], type]) -> Any:
    """What was saved, with a `StoredTensor` for each tensor, and a stand-in for each other object but a dict."""
    with path.open("rb") as file:
        reader = _Reader(path, stand_in_for)
        *_, saved, keys = (_PlainUnpickler(file, reader).load() for _ in range(5))
        position = file.tell()
    for key in keys:
        reader.offsets[key] = position + _COUNT_BYTES
        position += _COUNT_BYTES + reader.storages[key].count * reader.storages[key].dtype.itemsize
    if position > path.stat().st_size:
        raise WeightsError("it is damaged or cut short")
    return saved


class _Reader:
    """Knows each storage, and makes the tensors that lie in them."""

    def __init__(self, path: Path, stand_in_for: Callable[[str], type]) -> None:
        self.path, self.stand_in_for = path, stand_in_for
        self.storages: dict[str, _Storage] = {}
        self.offsets: dict[str, int] = {}

    def tensor(self, storage: _Storage, start: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> StoredTensor:
        def read() -> np.ndarray:
            values = np.fromfile(self.path, storage.dtype, storage.count, offset=self.offsets[storage.key])
            size = values.itemsize
            # NumPy refuses a layout that reaches outside of the values.
            return np.ndarray(shape, values.dtype, values, (storage.start + start) * size, [s * size for s in strides])

        return StoredTensor(tuple(shape), read)


class _PlainUnpickler(_Unpickler):
    def __init__(self, file: IO[bytes], reader: _Reader) -> None:
        super().__init__(file, encoding="latin-1")
        self._reader = reader

    def find_class(self, module: str, name: str) -> Any:
        """A pickle can set attributes on what this gives, so each function and stand-in is made anew."""
        if module == "torch._utils" and name.startswith("_rebuild_tensor"):
            return lambda *arguments: self._reader.tensor(*arguments[:4])
        if module == "torch._utils" and name.startswith("_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module.startswith("torch") and name in _DTYPES:
            return _DTYPES[name]
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        return type("StandIn", (self._reader.stand_in_for(f"{module}.{name}"),), {})

    def persistent_load(self, reference: Any) -> Any:
        if reference[0] == "module":  # This is a module's class, followed by its source code.
            return reference[1]
        _, dtype, key, _, count, view = reference
        whole = self._reader.storages.setdefault(key, _Storage(key, np.dtype(dtype), count, 0))
        return whole._replace(start=view[1]) if view else whole
