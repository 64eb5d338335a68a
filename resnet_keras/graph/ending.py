"""What a model does with the last feature map of its ResNet."""

from dataclasses import replace
from typing import NamedTuple

from resnet_keras.graph.chains import check_length, is_left_out, plain_layer
from resnet_keras.graph.layer_graph import LayerGraph
from resnet_keras.graph.node import Node
from resnet_keras.network.plain_layers import (
    GEOMETRY,
    GLOBAL_POOLS,
    TRAINING_ONLY,
    NotPlainError,
    PlainLayer,
    global_pool,
    is_pool_and_dense,
    pooling_of,
)

_SIZE_FREE = {*TRAINING_ONLY, "Activation", "BatchNormalization", "ReLU"}


class Ending(NamedTuple):
    """A top that can be rebuilt.

    Attributes:
        layers: all of them, without the activation that ends it. At least one is dense.
        activation: that one. None where a file does not record it.
    """

    layers: tuple[PlainLayer, ...]
    activation: str | None

    @property
    def last_dense(self) -> PlainLayer:
        return [layer for layer in self.layers if layer.kind == "Dense"][-1]

    @property
    def is_average_and_dense(self) -> bool:
        return is_pool_and_dense(self.layers) and pooling_of(self.layers) == "avg"

    @property
    def takes_any_size(self) -> bool:
        """Whether the feature map is pooled whole before any layer depends on its size."""
        first = next(layer for layer in self.layers if layer.kind not in _SIZE_FREE)
        return first.kind in GLOBAL_POOLS.values()


def ending_of(graph: LayerGraph) -> Ending:
    """The graph's top, or a NotPlainError that says why it has none that can be rebuilt."""
    nodes = _path_from_backbone(graph)
    if nodes and _averages_whole_map(graph, nodes[0]):
        layers = [global_pool("avg"), *(plain_layer(graph, node) for node in nodes[1:] if node.kind != "Flatten")]
    else:
        layers = [plain_layer(graph, node) for node in nodes]
    if not any(layer.kind == "Dense" for layer in layers):
        raise NotPlainError("it has no dense layer")
    if resizing := next((layer for layer in layers if layer.kind in GEOMETRY), None):
        raise NotPlainError(f"{resizing.name} resizes its feature map")
    if pooling_of(tuple(layers[:1])) and layers[1].kind == "Flatten":
        layers[:2] = [replace(layers[0], settings={})]

    *earlier, last = layers
    if last.kind == "Dense":
        linear = replace(last, settings=last.settings | {"activation": None})
        return Ending((*earlier, linear), last.settings.get("activation", "linear"))
    if last.kind == "Activation":
        return Ending(tuple(earlier), last.settings["activation"])
    if last.kind == "Softmax" and last.settings.get("axis", -1) == -1:
        return Ending(tuple(earlier), "softmax")
    return Ending(tuple(layers), "linear")


def _path_from_backbone(graph: LayerGraph) -> list[Node]:
    """The nodes after the backbone, if they form one line from its end to the model's only output."""
    if not graph.positions or max(graph.positions).stage == 1:
        raise NotPlainError("it has no blocks")
    end = graph.stage_end(max(graph.positions).stage)
    if end.kind not in ("Activation", "ReLU") and not graph.is_preactivation:
        raise NotPlainError(f"{end.name} reads the last block before its ReLU")
    readers: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        for source in node.inputs:
            readers.setdefault(source, []).append(node)
    path = [end]
    while len(next_ones := readers.get(path[-1], [])) == 1 and len(next_ones[0].inputs) == 1:
        path += next_ones
    if apart := set(graph.steps_after()).difference(path):
        raise NotPlainError(f"its layers do not form one line: see {min(apart, key=graph.nodes.index).name}")
    if len(graph.outputs) > 1:
        raise NotPlainError(f"it has {len(graph.outputs)} outputs")
    acting = [node for node in path[1:] if not is_left_out(node)]
    check_length(acting)
    return acting


def _averages_whole_map(graph: LayerGraph, pool: Node) -> bool:
    """Older models have a 7x7 pool where newer ones have a global one. On a map of that size, it is the same."""
    size, traits = graph.input_size(), graph.traits()
    if pool.kind != "AveragePooling2D" or size is None or pool.padding != "valid":
        return False
    stride = graph.stage_strides()[max(graph.positions).stage]
    return [traits.feature_length(side, stride) for side in size] == list(graph.settings_of(pool)["pool_size"])
