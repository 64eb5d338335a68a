"""Pairing the layers outside the backbone: a top, a detector's heads, the user's own."""

import re
from collections.abc import Sequence
from typing import Any

from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.graph.node import Node
from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.identify import WeightFile

Pairs = dict[Node, str]  # for a layer of the model, the name of the file's layer that fills it

_USUAL_NAME_OF_TOP = re.compile(r"fc\d*|predictions|classifier\.1")
_FRCNN_OUTPUTS = ("dense_class", "dense_regress")
# The number in these names is a class count, or Keras's running count of layers. It does not identify the layer.
_NUMBERED_FAMILIES = (*_FRCNN_OUTPUTS, "dense", "conv2d", "batch_normalization")


def pair_heads(graph: ModelGraph, file: WeightFile, new_head: bool) -> Pairs:
    """The file's layer for each of the model's head layers that has one.

    With `new_head`, output layers and layers that do not fit stay unpaired. Without it, a misfit is a WeightsError.
    """
    nodes = graph.head_nodes()
    pairs = {node: node.name for node in nodes if node.name in file.others}
    pairs |= _pair_by_order(nodes, file.others)
    pairs = _pair_tops(graph, file, pairs, new_head) | pairs

    last_dense = [node for node in nodes if node.kind == "Dense"][-1:]
    kept = {}
    for node, name in pairs.items():
        theirs, ours = _shapes(file.contents.layers[name]), _shapes(graph.layers[node].weights)
        is_output = node in last_dense or _family(name) in _FRCNN_OUTPUTS
        if new_head and (is_output or theirs != ours):
            continue
        if theirs != ours:
            raise WeightsError(
                f"its trained {name} {theirs} does not fit the model's {node.name} {ours}. "
                "Build the model with the same head, or keep its own with rk.load_weights(..., new_head=True)"
            )
        kept[node] = name
    return kept


def _pair_by_order(nodes: list[Node], names: list[str]) -> Pairs:
    """Pair `dense_3` and `dense_4` with `dense` and `dense_1`, where both sides have equally many of a family."""
    pairs: Pairs = {}
    for family in _NUMBERED_FAMILIES:
        ours = sorted((node for node in nodes if _family(node.name) == family), key=lambda node: _number(node.name))
        theirs = sorted((name for name in names if _family(name) == family), key=_number)
        if len(ours) == len(theirs):
            pairs.update(zip(ours, theirs, strict=True))
    return pairs


def _pair_tops(graph: ModelGraph, file: WeightFile, pairs: Pairs, new_head: bool) -> Pairs:
    """Pair the model's top with the file's, if their names have not done so."""
    top = graph.top()
    node = next((node for node in graph.head_nodes() if top and node.name == top[0]), None)
    if node is None or node in pairs or not file.has_classifier:
        return {}
    # A layer called `fc1000` or `predictions` is meant to be the file's top, so it is an error if it cannot be.
    if _USUAL_NAME_OF_TOP.fullmatch(node.name):
        if file.top is None and not new_head:
            raise WeightsError(f"its head is not the single dense layer that {node.name} is: pass new_head=True")
        return {node: file.top.name} if file.top else {}
    # A layer that the user did not name may be a new head of their own, so it is filled only if it fits.
    if file.top and _family(node.name) == "dense":
        fits = _shapes(file.contents.layers[file.top.name]) == _shapes(graph.layers[node].weights)
        return {node: file.top.name} if fits else {}
    return {}


def _shapes(tensors: Sequence[Any]) -> str:
    return " and ".join(str(tuple(tensor.shape)) for tensor in tensors)


def _family(name: str) -> str:
    """`dense` for `dense_3`."""
    return re.sub(r"_\d+$", "", name)


def _number(name: str) -> int:
    """3 for `dense_3`, and 0 for `dense`."""
    return int(name.removeprefix(_family(name)).lstrip("_") or 0)
