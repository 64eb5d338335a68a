"""PyTorch state dicts: safetensors files, and what `torch.save` writes."""

import functools
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from resnet_keras.utils.errors import WeightsError, optional_import
from resnet_keras.weights.formats.contents import Contents, StoredTensor, within_limit

_WRAPPERS = ("state_dict", "model_state_dict", "model", "net")
_ORDER = ("weight", "bias", "running_mean", "running_var")
_FIRST_BLOCK = re.compile(r"(.*?)(layer1\.0\.conv1|encoder\.stages\.0\.layers\.0\.layer\.0\.convolution)\.weight")


def read_safetensors(file: Any) -> Contents:
    keys = file.keys()
    within_limit(len(keys), "entries")
    tensors = {
        key: StoredTensor(tuple(file.get_slice(key).get_shape()), functools.partial(file.get_tensor, key))
        for key in keys
    }
    return _by_layer("safetensors", tensors)


def read_torch(path: Path) -> Contents:
    try:
        torch = optional_import("torch", "torch")
    except ImportError as error:
        raise WeightsError(f"it is a PyTorch file, and {error}") from error
    try:
        with path.open("rb") as file:  # given a path, torch would go by its suffix
            state = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise WeightsError(
            "it is damaged, or holds Python objects, which are not unpickled: save model.state_dict() instead"
        ) from error
    if not isinstance(state, Mapping):
        raise WeightsError(f"it holds a {type(state).__name__}, not a state dict")
    state = next((state[key] for key in _WRAPPERS if isinstance(state.get(key), Mapping)), state)
    within_limit(len(state), "entries")
    tensors = {
        str(key): StoredTensor(tuple(value.shape), functools.partial(_to_numpy, value))
        for key, value in state.items()
        if isinstance(value, torch.Tensor)
    }
    return _by_layer("PyTorch state dict", tensors)


def _to_numpy(value: Any) -> np.ndarray:
    return (value.float() if value.is_floating_point() else value).detach().numpy()


def _by_layer(container: str, tensors: dict[str, StoredTensor]) -> Contents:
    prefixes = [match[1] for key in tensors if (match := _FIRST_BLOCK.fullmatch(key))]
    if len(prefixes) > 1:
        raise WeightsError(f"it holds {len(prefixes)} networks, under {' and '.join(prefixes[:4])}: save one alone")
    layers: dict[str, dict[str, StoredTensor]] = {}
    for key, tensor in tensors.items():
        layer, _, role = key.removeprefix("".join(prefixes)).removeprefix("module.").rpartition(".")
        if role != "num_batches_tracked":
            layers.setdefault(layer or role, {})[role] = tensor

    contents = Contents(container)
    for name, roles in layers.items():
        if "weight" in roles and (axes := {4: (2, 3, 1, 0), 2: (1, 0)}.get(len(roles["weight"].shape))):
            roles["weight"] = roles["weight"].transposed(*axes)
        if missing := [role for role in _ORDER if "running_mean" in roles and role not in roles]:
            raise WeightsError(f"the tensor {name}.{missing[0]} is missing")
        contents.add(name, [roles[role] for role in (*_ORDER, *sorted(roles.keys() - _ORDER)) if role in roles])
    return contents
