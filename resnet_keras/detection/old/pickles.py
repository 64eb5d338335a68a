"""Reading a `config.pickle` without running anything that it names."""

import io
from pathlib import Path

# The unpickler in C reserves gigabytes for one damaged number in a file. This one, in Python, does not.
from pickle import _Unpickler
from typing import Any

from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.formats.contents import reading

MOST_BYTES = 2**20


class _PlainUnpickler(_Unpickler):
    """It builds plain values, and an empty stand-in for keras-frcnn's `Config`. It imports nothing."""

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data), encoding="utf-8")  # Python 2 stored a class's name as the bytes it read.
        self.config_class = type("Config", (), {})

    def find_class(self, module: str, name: str) -> Any:
        if name == "Config" and module in ("keras_frcnn.config", "config", "__main__"):
            return self.config_class
        # The oldest protocols make an instance as `_reconstructor(Config, object, None)`.
        if name == "_reconstructor" and module in ("copy_reg", "copyreg"):
            return lambda *_: self.config_class()
        if name == "object" and module in ("__builtin__", "builtins"):
            return None
        raise WeightsError(f"it names {module}.{name}, and a config may hold only plain values")


def read_pickled_config(path: Path) -> dict[str, Any]:
    """The attributes of the pickled `Config`."""
    if path.stat().st_size > MOST_BYTES:
        raise WeightsError(f"it is past the limit of {MOST_BYTES:,} bytes for a config")
    with reading():
        data = path.read_bytes()
        # Python 2 pickled as text, whose line ends Windows or git may have changed.
        unpickler = _PlainUnpickler(data.replace(b"\r\n", b"\n") if data.startswith((b"(i", b"ccopy")) else data)
        config = unpickler.load()
    if not isinstance(config, unpickler.config_class):
        raise WeightsError(f"it holds a {type(config).__name__}, not keras-frcnn's Config")
    return vars(config)
