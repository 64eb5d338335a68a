"""PyTorch's state dicts: finding the ResNet among their keys, and grouping their tensors into layers."""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from resnet_keras.network.layer_names import is_in_any_resnet
from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.formats.contents import Contents, StoredTensor, within_limit

Tensors = dict[str, StoredTensor]

_ORDER = ("weight", "bias", "running_mean", "running_var")
_FIRST_BLOCK = re.compile(
    r"(|.*\.)((layer1|res2|(?P<child>4))\.0\.conv1|encoder\.stages\.0\.layers\.0\.layer\.0\.convolution)\.weight"
)
# `nn.Sequential(*resnet.children())` numbers the parts that had these names. fastai's bodies are made so.
_CHILDREN = {"0": "conv1", "1": "bn1", "4": "layer1", "5": "layer2", "6": "layer3", "7": "layer4"}
# Counters, and the weights of a loss, play no part in what the network computes.
_ONLY_FOR_TRAINING = re.compile(
    r"criterion|(^|[._])loss(_?f\w*|es)?\.|(num_batches_tracked|n_averaged|(class|pos)_weights?)$"
)
_STATISTIC_OF_PIXELS = re.compile(r"(.*\.)?_?((pixel|img|image|input|norm)_)?(mean|std)")


class _Network(NamedTuple):
    state: str  # the keys that lead to its state dict, each followed by a dot
    prefix: str  # of its tensors' keys
    is_numbered: bool  # whether its parts have numbers for names

    @property
    def path(self) -> str:
        return self.state + self.prefix


def read_safetensors(file: Any, part: str | None) -> Contents:
    keys = file.keys()
    within_limit(len(keys), "entries")
    tensors = {
        key: StoredTensor(tuple(file.get_slice(key).get_shape()), functools.partial(file.get_tensor, key))
        for key in keys
    }
    return read_network("safetensors", {"": tensors}, part)


def holds_network(tensors: Tensors) -> bool:
    return any(_networks({"": tensors}))


def read_network(container: str, states: dict[str, Tensors], part: str | None) -> Contents:
    """The one ResNet in these state dicts, with the layers around it. `part` chooses among several."""
    network = _chosen(list(_networks(states)), part) or _Network(next(iter(states)), "", False)
    scope = _scope(network, part) if part else ""
    contents = Contents(container, is_from_pytorch=True, part=part)
    layers: dict[str, Tensors] = {}
    for key, tensor in states[network.state].items():
        layer, _, role = key.rpartition(".")
        if not key.startswith(scope) or _ONLY_FOR_TRAINING.search(key):
            continue
        if _STATISTIC_OF_PIXELS.fullmatch(key):
            contents.add("normalization", [])  # The model normalised its input itself, in a way that we cannot see.
        else:
            layers.setdefault(layer or role, {})[role] = tensor

    names = _short_names(list(layers), network)
    for layer, roles in layers.items():
        contents.add(names[layer], _in_keras_form(names[layer], roles))
    return contents


def _networks(states: dict[str, Tensors]) -> Iterator[_Network]:
    for state, tensors in states.items():
        for match in filter(None, map(_FIRST_BLOCK.fullmatch, tensors)):
            if not match["child"] or f"{match[1]}1.running_mean" in tensors:
                yield _Network(state, match[1], bool(match["child"]))


def _chosen(networks: list[_Network], part: str | None) -> _Network | None:
    fitting = [network for network in networks if not part or f".{part.strip('.')}." in f".{network.path}"]
    if len(fitting) == 1 or not (networks or part):
        return next(iter(fitting), None)
    choices = " or ".join(f"part={network.path.rstrip('.')!r}" for network in networks[:8] if network.path)
    problem = f"it holds {len(fitting)} networks" if fitting else f"it has no network under {part!r}"
    raise WeightsError(f"{problem}: pass {choices} (--part)" if choices else f"{problem}: leave out part")


def _scope(network: _Network, part: str) -> str:
    """The start of all the keys that belong to a part, in the network's state dict."""
    before, found, _ = f".{network.path}".partition(f".{part.strip('.')}.")
    return (before + found)[1 + len(network.state) :]


def _short_names(layers: list[str], network: _Network) -> dict[str, str]:
    """Each layer's name without its wrappers. One outside the ResNet never takes the name of one inside it."""
    inside = {layer: layer.removeprefix(network.prefix) for layer in layers if layer.startswith(network.prefix)}
    if network.is_numbered:
        inside = {layer: re.sub(r"^\d+", lambda n: _CHILDREN.get(n[0], n[0]), name) for layer, name in inside.items()}
    names, taken = dict(inside), set(inside.values())
    for layer in layers:
        if layer not in inside:
            name = layer
            for wrapper in network.prefix.split(".")[:-1]:
                if not name.startswith(f"{wrapper}."):
                    break
                name = name.removeprefix(f"{wrapper}.")
            clashes = name in taken or is_in_any_resnet(name)
            names[layer] = f"outer.{name}" if clashes else name
    return names


def _in_keras_form(name: str, roles: Tensors) -> list[StoredTensor]:
    if "weight" in roles and (axes := {4: (2, 3, 1, 0), 2: (1, 0)}.get(len(roles["weight"].shape))):
        roles = roles | {"weight": roles["weight"].transposed(*axes)}
    # A norm without weights may stand in a head, such as SimSiam's, which is left out anyway.
    missing = [role for role in _ORDER if "running_mean" in roles and role not in roles]
    if missing and is_in_any_resnet(name):
        raise WeightsError(f"the tensor {name}.{missing[0]} is missing")
    return [roles[role] for role in (*_ORDER, *sorted(roles.keys() - _ORDER)) if role in roles]
