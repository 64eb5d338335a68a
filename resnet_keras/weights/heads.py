"""Pairing the layers outside the backbone: a top, a detector's heads, the user's own."""

import re
from collections.abc import Sequence
from typing import Any

from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.graph.node import Node
from resnet_keras.network.base import Shape
from resnet_keras.network.facts import Status
from resnet_keras.network.plain_layers import GLOBAL_POOLS, is_pool_and_dense, pooling_of
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.tables import abridged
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
    if not all(node in pairs and _fits(graph, node, file, pairs[node]) for node in nodes):
        pairs = _pair_by_shape(graph, file) or _pair_tops(graph, file, pairs, new_head) | pairs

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
    if not new_head:
        _refuse_lost_head(graph, file, kept)
        _refuse_other_pooling(graph, file, kept)
    if kept and file.contents.is_from_pytorch:
        _refuse_flattening(graph, file)
    return kept


def _pair_by_shape(graph: ModelGraph, file: WeightFile) -> Pairs:
    """Where both heads have layers of just the same shapes, pair those of each shape in their order."""
    ours = sorted(graph.head_nodes(), key=lambda node: _shapes(graph.layers[node].weights))
    # safetensors sorts its keys as text, which puts `fc.10` before `fc.2`.
    names = sorted(file.others, key=_natural) if file.contents.container == "safetensors" else file.others
    theirs = sorted(names, key=lambda name: _shapes(file.contents.layers[name]))
    pairs = dict(zip(ours, theirs, strict=False))
    is_same_head = len(ours) == len(theirs) and all(_fits(graph, node, file, name) for node, name in pairs.items())
    return {node: pairs[node] for node in graph.head_nodes()} if is_same_head else {}


def _refuse_lost_head(graph: ModelGraph, file: WeightFile, pairs: Pairs) -> None:
    """A model whose head stays random, while the file's trained one goes unused, would look loaded and be useless."""
    unused = [name for name in file.head_layers if name not in pairs.values()]
    left = [node for node in graph.head_nodes() if node not in pairs]
    is_detector = graph.card is not None and graph.card.facts.frcnn
    if unused and left and file.has_own_head and not is_detector:
        theirs = abridged([f"{name} {_shapes(file.contents.layers[name][:1])}" for name in unused])
        ours = abridged([f"{node.name} {_shapes(graph.layers[node].weights[:1])}" for node in left])
        raise WeightsError(
            f"its trained {theirs} would go unused, while the model's {ours} stayed random. "
            "Build the model with the same head, or keep its own with rk.load_weights(..., new_head=True)"
        )


def _refuse_other_pooling(graph: ModelGraph, file: WeightFile, pairs: Pairs) -> None:
    if not file.top or file.top.name not in pairs.values() or file.top.pooling != Status.RECORDED:
        return
    theirs = pooling_of(file.top.ending.layers)
    ours = [pooling for pooling, kind in GLOBAL_POOLS.items() if graph.of_kind(kind)]
    if theirs and ours and theirs not in ours:
        raise WeightsError(f"its top was trained on pooling={theirs!r}, and the model's has {ours[0]!r}")


def _refuse_flattening(graph: ModelGraph, file: WeightFile) -> None:
    for node, layer in graph.layers.items():
        shape: Shape = layer.input.shape if node.kind == "Flatten" and node.inputs else ()
        if len(shape) == 4 and shape[1:3] != (1, 1) and shape[-1] == file.feature_channels:
            raise WeightsError(
                f"PyTorch flattens a map channel by channel, and {node.name} cell by cell: "
                "put keras.layers.Permute((3, 1, 2)) before it"
            )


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
    usual = file.top if file.top and is_pool_and_dense(file.top.ending.layers) else None
    # A layer called `fc1000` or `predictions` is meant to be the file's top, so it is an error if it cannot be.
    if _USUAL_NAME_OF_TOP.fullmatch(node.name):
        if usual is None and not new_head:
            raise WeightsError(f"its head is not the single dense layer that {node.name} is: pass new_head=True")
        return {node: usual.name} if usual else {}
    # A layer that the user did not name may be a new head of their own, so it is filled only if it fits.
    if usual and _family(node.name) == "dense":
        return {node: usual.name} if _fits(graph, node, file, usual.name) else {}
    return {}


def _fits(graph: ModelGraph, node: Node, file: WeightFile, name: str) -> bool:
    return _shapes(file.contents.layers[name]) == _shapes(graph.layers[node].weights)


def _natural(name: str) -> list[str]:
    return [part.zfill(9) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _shapes(tensors: Sequence[Any]) -> str:
    return " and ".join(str(tuple(tensor.shape)) for tensor in tensors)


def _family(name: str) -> str:
    """`dense` for `dense_3`."""
    return re.sub(r"_\d+$", "", name)


def _number(name: str) -> int:
    """3 for `dense_3`, and 0 for `dense`."""
    return int(name.removeprefix(_family(name)).lstrip("_") or 0)
