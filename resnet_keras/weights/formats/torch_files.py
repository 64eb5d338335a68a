"""What `torch.save` writes: state dicts, often in a checkpoint with other things beside them."""

import functools
import pickle
import pickletools
import re
import sys
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from resnet_keras.network.facts import Facts
from resnet_keras.utils.errors import WeightsError, optional_import
from resnet_keras.weights.formats import old_torch_files, sidecar
from resnet_keras.weights.formats.contents import Contents, StoredTensor, within_limit
from resnet_keras.weights.formats.openmmlab import facts_in_config
from resnet_keras.weights.formats.state_dicts import Tensors, holds_network, read_network

_USUAL_KEYS = ("state_dict", "model_state_dict", "model", "net")
_DEEPEST_KEY = 3
# Of Python's own library, a checkpoint has no reason to name anything but these kinds of value.
_PLAIN_VALUES = re.compile(
    r"argparse\.Namespace|types\.SimpleNamespace|typing\.\w+|pathlib\.[\w.]*Path|(collections|datetime|decimal)\.\w+"
    r"|copyreg\._reconstructor|_codecs\.encode|uuid\.UUID"
    r"|builtins\.(bool|bytearray|bytes|complex|dict|float|frozenset|int|list|object|range|set|slice|str|tuple)"
)
_PYTHON_2_NAMES = {"__builtin__": "builtins", "copy_reg": "copyreg", "long": "int", "unicode": "str", "xrange": "range"}
_WAY_OUT = "Load it where it was trained, and write torch.save(model.state_dict(), path)"


class _Record:
    """Stands in for a class or function that a file names. It gives an empty dict, which takes keys and attributes."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


class _Nothing:
    """Stands in for NumPy's arrays and numbers, whose state is no dict."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def read(path: Path, part: str | None) -> Contents:
    names = _names_in(path)
    saved, tensor_type = _load(path, names)
    states = dict(_state_dicts(saved, tensor_type))
    holding = [key for key, tensors in states.items() if holds_network(tensors)]
    if not holding and "torch.nn.modules.conv.Conv2d" in names:
        raise WeightsError(f"it is a pickled whole model, which cannot be read without running its code. {_WAY_OUT}")
    if not isinstance(saved, Mapping):
        raise WeightsError(f"it holds a {type(saved).__name__}, not a state dict")

    # Beside the usual key, another network is a copy such as a moving average, and has to be asked for.
    usual = [f"{key}." for key in _USUAL_KEYS if f"{key}." in (holding or states)][:1]
    wanted = holding if part else usual or holding or [""]
    if len(wanted) == 1 and holding and not part:
        states[wanted[0]] |= _head_beside(wanted[0], states)
    contents = read_network("PyTorch state dict", {key: states.get(key, {}) for key in wanted}, part)
    contents.record(_facts_in(saved))
    return contents


def _head_beside(key: str, states: dict[str, Tensors]) -> Tensors:
    """Some scripts save a backbone and its head as two state dicts. The head must not be lost without a word."""
    if any(len(tensor.shape) == 2 for tensor in states[key].values()):
        return {}
    heads = {path: state for path, state in states.items() if path and not holds_network(state)}
    return {
        path + name: tensor
        for path, state in heads.items()
        for name, tensor in state.items()
        if name.endswith(("weight", "bias"))
    }


def _stand_in_for(name: str) -> type:
    return _Nothing if name.startswith("numpy") else _Record


def _load(path: Path, names: set[str]) -> tuple[Any, type]:
    """What was saved, and the class of the tensors in it. All else gets a stand-in, so nothing is imported."""
    for name in sorted(names):
        if name.partition(".")[0] in sys.stdlib_module_names and not _PLAIN_VALUES.fullmatch(name):
            raise WeightsError(f"it holds Python objects that call {name}, and is not unpickled. {_WAY_OUT}")
    if not zipfile.is_zipfile(path):
        return old_torch_files.load(path, _stand_in_for), StoredTensor
    try:
        torch = optional_import("torch", "torch")
    except ImportError as error:
        raise WeightsError(f"it is a PyTorch file, and {error}") from error
    stand_ins = [(_stand_in_for(name), name) for name in names]
    try:
        # Given a path, torch would go by its suffix. Its own list of allowed names comes before the stand-ins.
        with path.open("rb") as file, torch.serialization.safe_globals(stand_ins):
            return torch.load(file, map_location="cpu", weights_only=True), torch.Tensor
    except pickle.UnpicklingError as error:
        raise WeightsError(f"it is damaged, or holds Python objects, which are not unpickled. {_WAY_OUT}") from error


def _names_in(path: Path) -> set[str]:
    """The classes and functions that a file's pickle names. It is only scanned."""
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:  # Before PyTorch 1.6, three short pickles came before the one that matters.
            return {name for _ in range(4) for name in _globals(file)}
    with zipfile.ZipFile(path) as archive:
        member = next(member for member in archive.infolist() if member.filename.endswith("data.pkl"))
        within_limit(member.file_size, "bytes in a pickle")
        with archive.open(member) as stream:
            return set(_globals(stream))


def _globals(stream: IO[bytes]) -> Iterator[str]:
    for operation, argument, _ in pickletools.genops(stream):
        if operation.name == "GLOBAL":
            module, _, name = str(argument).partition(" ")
            yield ".".join(_PYTHON_2_NAMES.get(part, part) for part in (module, name))


def _state_dicts(saved: Any, tensor_type: type) -> Iterator[tuple[str, Tensors]]:
    """The tensors of each dict in a checkpoint, under the keys that lead to it, such as "teacher."."""
    queue, seen = [("", saved, 0)] if isinstance(saved, Mapping) else [], {id(saved)}
    for path, mapping, level in queue:
        within_limit(len(mapping), "entries")
        tensors = {}
        for key, value in mapping.items():
            if isinstance(value, tensor_type):
                tensors[str(key)] = value if isinstance(value, StoredTensor) else _stored(value)
            elif isinstance(value, Mapping) and isinstance(key, str) and level < _DEEPEST_KEY and id(value) not in seen:
                seen.add(id(value))
                queue.append((f"{path}{key}.", value, level + 1))
        yield path, tensors


def _stored(tensor: Any) -> StoredTensor:
    return StoredTensor(tuple(tensor.shape), functools.partial(_to_numpy, tensor))


def _to_numpy(tensor: Any) -> np.ndarray:
    return (tensor.float() if tensor.is_floating_point() else tensor).detach().numpy()


def _facts_in(checkpoint: Mapping[str, Any]) -> Facts:
    """What OpenMMLab's and timm's training scripts keep beside the weights."""
    meta = checkpoint.get("meta")
    if isinstance(meta, Mapping) and isinstance(config := meta.get("config", meta.get("cfg")), str):
        return facts_in_config(config)
    if isinstance(checkpoint.get("version"), int) and "arch" in checkpoint and hasattr(checkpoint.get("args"), "model"):
        return sidecar.facts_in_timm_arguments(vars(checkpoint["args"]))
    return Facts()
