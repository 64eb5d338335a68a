"""Finding the ResNet in a live Keras model, however it is nested or wrapped."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import keras

from resnet_keras.anatomy import Anatomy, Node
from resnet_keras.layers import Card, Preprocessing
from resnet_keras.naming import NAMINGS, place_of
from resnet_keras.presets import default_labels
from resnet_keras.variants import PIXELS, Pixels
from resnet_keras.walking import Call, graph_of, walk


class Survey(Anatomy):
    """The anatomy of a live model, with the layer behind each node."""

    def __init__(self, model: keras.Model) -> None:
        if not isinstance(model, keras.Model):
            raise TypeError(f"expected a keras.Model, not {type(model).__name__}")
        self.model = model
        self.layers: dict[Node, keras.layers.Layer] = {}
        self._nodes = {layer: self._node(layer) for layer in dict.fromkeys(_leaves(model))}
        self._connect(model, [])
        super().__init__(list(self._nodes.values()))

    def _connect(self, container: keras.layers.Layer, feeding: list[Node]) -> list[Node]:
        """Give each node in a container its inputs, and return the nodes of the container's outputs."""
        graph = graph_of(container)
        if graph is None:  # It computes in its own way, but it may hold models that have graphs.
            for part in container._flatten_layers(include_self=False, recursive=False):
                if part not in self._nodes:
                    self._connect(part, [])
            return []

        def visit(call: Call, sources: list[Node]) -> list[Node]:
            operation = call.operation
            is_container = isinstance(operation, keras.layers.Layer) and operation not in self._nodes
            if is_container and (outputs := self._connect(operation, sources)):
                return outputs
            if operation not in self._nodes:  # It is an operation such as `x - mean`, or a container without a graph.
                arguments = {"arguments_of_call": str(call.arguments.args[1:])}
                self._nodes[operation] = Node(operation.name, type(operation).__name__, arguments)
            node = self._nodes[operation]
            node.inputs = node.inputs or sources
            return [node] * len(call.outputs)

        inputs = [self._nodes[x._keras_history.operation] for x in graph.inputs]
        for node, source in zip(inputs, feeding, strict=False):
            node.inputs = node.inputs or [source]
        return walk(graph, inputs, visit)

    def _node(self, layer: keras.layers.Layer) -> Node:
        inner = layer.layer if isinstance(layer, keras.layers.TimeDistributed) else layer
        node = Node.of_layer(inner, layer.name)
        self.layers[node] = inner
        return node

    def require_one_resnet(self) -> None:
        if not self.places:
            raise ValueError(f"{self.model.name} has no built ResNet layers, such as conv1 or res2a_branch2a")
        counts = Counter(map(self.place, self.nodes))
        if any(counts[place] > 1 for place in self.places):
            raise ValueError(f"{self.model.name} holds more than one ResNet: pass each one, as model.get_layer(name)")

    def others(self) -> list[Node]:
        """The weighted layers that are not part of the backbone."""
        return [node for node, layer in self.layers.items() if not self.place(node) and layer.weights]

    def first(self, kind: type) -> Any:
        return next((layer for layer in self.layers.values() if isinstance(layer, kind)), None)

    def fed_pixels(self) -> Pixels | None:
        """What the stem is fed: by the model's Preprocessing layer, or else as its weights were."""
        layer = self.first(Preprocessing) or self.first(Card)
        usual = Pixels(**layer.note["pixels"]) if layer and "pixels" in layer.note else None
        usual = PIXELS["caffe"] if self.naming == "keras.applications" else usual
        return usual and self.pixels(usual)

    def labels(self) -> list[str] | None:
        """The class names of the last dense layer."""
        dense = [node for node in self.nodes if node.kind == "Dense"]
        if not dense:
            return None
        name, classes, card = dense[-1].name, self.layers[dense[-1]].units, self.first(Card)
        labels = card.note.get("labels", {}).get(name) if card else None
        return labels if labels and len(labels) == classes else default_labels(name, classes)


def _leaves(container: keras.layers.Layer) -> Iterator[keras.layers.Layer]:
    for layer in container._flatten_layers(include_self=False, recursive=False):
        inner = layer._flatten_layers(include_self=False) if layer._layers else ()
        holds_backbone = any(place_of(part.name, naming) for part in inner for naming in NAMINGS)
        if isinstance(layer, keras.Model) or (holds_backbone and not isinstance(layer, keras.layers.TimeDistributed)):
            yield from _leaves(layer)
        else:
            yield layer
