"""Finding the ResNet in a live Keras model, however it is nested or wrapped."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import keras
from keras.layers import Layer, TimeDistributed

from resnet_keras.graph.layer_graph import LayerGraph
from resnet_keras.graph.node import Node
from resnet_keras.graph.walk import graph_of, walk
from resnet_keras.network.card import Card
from resnet_keras.network.facts import Facts
from resnet_keras.network.layer_names import NAMINGS, position_of
from resnet_keras.network.preprocessing import PixelNormalization
from resnet_keras.utils.bundled import default_labels
from resnet_keras.utils.keras_internals import Call, all_layers, child_layers, producer_of
from resnet_keras.utils.pixels import PIXELS, Pixels


class ModelGraph(LayerGraph):
    """The graph of a live model, with the layer behind each node.

    Attributes:
        model: the model that was read.
        layers: the layer of each node. A node for an operation, such as `x - mean`, has none.
    """

    def __init__(self, model: keras.Model) -> None:
        if not isinstance(model, keras.Model):
            raise TypeError(f"expected a keras.Model, not {type(model).__name__}")
        self.model = model
        self.layers: dict[Node, Layer] = {}
        self._node_of: dict[keras.Operation, Node] = {}
        for layer in dict.fromkeys(_leaves(model)):
            # keras-frcnn wraps its stage 5 in TimeDistributed. The wrapper has the name, and the inner layer the rest.
            inner = layer.layer if isinstance(layer, TimeDistributed) else layer
            node = self._node_of[layer] = Node.of_layer(inner, layer.name)
            self.layers[node] = inner
        self._connect(model, [])
        super().__init__(list(self._node_of.values()))

    def _connect(self, container: Layer, feeding: list[Node]) -> list[Node]:
        """Give each node in a container its inputs, and return the nodes of the container's outputs.

        Args:
            container: the model, or a model or custom layer that is nested in it.
            feeding: the nodes whose outputs the container reads.
        """
        graph = graph_of(container)
        if graph is None:  # It computes in its own way, but it may hold models that have graphs.
            for part in child_layers(container):
                if part not in self._node_of:
                    self._connect(part, [])
            return []

        def visit(call: Call, sources: list[Node]) -> list[Node]:
            operation = call.operation
            if operation not in self._node_of:
                if isinstance(operation, Layer) and (outputs := self._connect(operation, sources)):
                    return outputs
                # This is an operation such as `x - mean`, or a container without a graph.
                constants = {"arguments_of_call": str(call.arguments.args[1:])}
                self._node_of[operation] = Node(operation.name, type(operation).__name__, constants)
            node = self._node_of[operation]
            node.inputs = node.inputs or sources  # A layer that is called twice keeps the inputs of its first call.
            return [node] * len(call.outputs)

        inputs = [self._node_of[producer_of(tensor)] for tensor in graph.inputs]
        for node, source in zip(inputs, feeding, strict=False):
            node.inputs = node.inputs or [source]
        return walk(graph, inputs, visit)

    def require_one_resnet(self) -> None:
        """Raise a ValueError unless the model holds exactly one ResNet, or part of one."""
        if not self.positions:
            raise ValueError(f"{self.model.name} has no built ResNet layers, such as conv1 or res2a_branch2a")
        counts = Counter(map(self.position, self.nodes))
        if any(counts[position] > 1 for position in self.positions):
            raise ValueError(f"{self.model.name} holds more than one ResNet: pass each one, as model.get_layer(name)")

    def head_nodes(self) -> list[Node]:
        """The layers that have weights but are not part of the backbone."""
        return [node for node, layer in self.layers.items() if not self.position(node) and layer.weights]

    @property
    def card(self) -> Card | None:
        return self._first(Card)

    @property
    def preprocessing(self) -> PixelNormalization | None:
        return self._first(PixelNormalization)

    def adopt(self, facts: Facts) -> None:
        """Hand the pixels and labels that belong to the model's weights to the layers that keep them."""
        for layer in (self.card, self.preprocessing):
            if layer is not None:
                layer.adopt(facts)

    def fed_pixels(self) -> Pixels | None:
        """What the stem is fed: by the model's Preprocessing layer, or else as its weights were trained."""
        usual: Pixels | None
        if self.naming == "keras.applications":
            usual = PIXELS["caffe"]
        elif self.preprocessing:
            usual = self.preprocessing.pixels
        else:
            usual = self.card.facts.pixels if self.card else None
        return self.pixels(usual) if usual else None

    def labels(self) -> list[str] | None:
        """The class names of the last dense layer."""
        dense_layers = [node for node in self.nodes if node.kind == "Dense"]
        if not dense_layers:
            return None
        name, classes = dense_layers[-1].name, self.layers[dense_layers[-1]].units
        recorded = (self.card.facts.labels or {}).get(name) if self.card else None
        return recorded if recorded and len(recorded) == classes else default_labels(name, classes)

    def _first(self, kind: type) -> Any:
        return next((layer for layer in self.layers.values() if isinstance(layer, kind)), None)


def _leaves(container: Layer) -> Iterator[Layer]:
    """The layers in a container. Nested models are opened, and so are custom layers that hold parts of a ResNet."""
    for layer in child_layers(container):
        holds_backbone = any(position_of(part.name, naming) for part in all_layers(layer) for naming in NAMINGS)
        if isinstance(layer, keras.Model) or (holds_backbone and not isinstance(layer, TimeDistributed)):
            yield from _leaves(layer)
        else:
            yield layer
