"""Finding the ResNet in a live Keras model, however it is nested or wrapped."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import keras
from keras.layers import Layer, TimeDistributed

from resnet_keras.graph.choosing import nodes_of_one_resnet
from resnet_keras.graph.ending import ending_of
from resnet_keras.graph.front import front_of
from resnet_keras.graph.layer_graph import LayerGraph
from resnet_keras.graph.node import Node, arguments_of
from resnet_keras.graph.walk import graph_of, walk
from resnet_keras.network.card import Card
from resnet_keras.network.facts import Facts
from resnet_keras.network.layer_names import is_in_any_resnet
from resnet_keras.network.plain_layers import NotPlainError
from resnet_keras.network.prefixes import prefixes_in
from resnet_keras.network.preprocessing import PixelNormalization
from resnet_keras.utils.bundled import default_labels, is_imagenet_top
from resnet_keras.utils.errors import one_of
from resnet_keras.utils.keras_internals import Call, all_layers, child_layers, producer_of
from resnet_keras.utils.pixels import KERAS_LOADING, PIXELS, Pixels


class ModelGraph(LayerGraph):
    """The graph of a live model, with the layer behind each node.

    Args:
        model: the model to read.
        prefix: that of the one ResNet to look at, where it holds several. Nodes are named without it.
        with_rest: whether to see the layers that belong to none of several ResNets as this one's head.

    Attributes:
        model: the model that was read.
        prefixes: those of all its ResNets.
        layers: the layer of each node. A node for an operation, such as `x - mean`, has none.
    """

    def __init__(self, model: keras.Model, prefix: str | None = None, with_rest: bool = False) -> None:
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
        graph = graph_of(model)
        outputs = [producer_of(tensor).name for tensor in graph.outputs] if graph else []
        nodes = list(self._node_of.values())
        self._names = {node: node.name for node in nodes}
        self.prefixes = prefixes_in(self._names.values())
        self._is_ambiguous = prefix is None and len(self.prefixes) > 1
        if prefix or (any(self.prefixes) and not self._is_ambiguous):
            chosen = self.prefixes[0] if prefix is None else one_of("prefix", prefix.rstrip("_"), self.prefixes)
            weighted = {node.name for node, layer in self.layers.items() if layer.weights}
            nodes = nodes_of_one_resnet(nodes, self.prefixes, chosen, weighted, with_rest)
            self.layers = {node: self.layers[node] for node in nodes if node in self.layers}
        super().__init__(nodes, outputs, keras.__version__)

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
                self._node_of[operation] = Node.of_layer(operation, operation.name)
            node = self._node_of[operation]
            node.arguments = arguments_of(call.arguments.args, call.arguments.kwargs)
            node.inputs = node.inputs or sources  # A layer that is called twice keeps the inputs of its first call.
            return [node] * len(call.outputs)

        inputs = [self._node_of[producer_of(tensor)] for tensor in graph.inputs]
        for node, source in zip(inputs, feeding, strict=False):
            node.inputs = node.inputs or [source]
        return walk(graph, inputs, visit)

    def require_one_resnet(self) -> None:
        """Raise a ValueError unless the model holds exactly one ResNet, or part of one."""
        if self._is_ambiguous:
            raise ValueError(f"{self.model.name} holds more than one ResNet, with the prefixes {self.prefixes}")
        if not self.positions:
            raise ValueError(f"{self.model.name} has no built ResNet layers, such as conv1 or res2a_branch2a")
        counts = Counter(map(self.position, self.nodes))
        if any(counts[position] > 1 for position in self.positions):
            raise ValueError(f"{self.model.name} holds more than one ResNet: pass each one, as model.get_layer(name)")

    def name_in_model(self, node: Node) -> str:
        """The name of a node's layer, with any prefix."""
        return self._names[node]

    def settings_of(self, node: Node) -> dict[str, Any]:
        return self.layers[node].get_config() if node in self.layers else node.config

    def top(self) -> tuple[str, str] | None:
        """The name and activation of the dense layer, if the model ends in an average and then that layer."""
        try:
            ending = ending_of(self)
        except NotPlainError:
            return None
        return (ending.last_dense.name, str(ending.activation)) if ending.is_average_and_dense else None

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
        """What the stem is fed: by the model's own layers, or else as its weights were trained. None if unknown."""
        front, trained = front_of(self), self.card.facts.pixels if self.card else None
        if front.obstacle or (front.colour_steps and not front.pixels):
            return None
        if front.pixels:
            return front.pixels if self.preprocessing else (trained or KERAS_LOADING).with_colours_of(front.pixels)
        if self.card or not self.naming.startswith("keras.applications"):
            return trained
        # Whoever gave a model of keras.applications a head of their own may have fed it anything.
        return None if self.has_own_head() else PIXELS["-1..1" if self.is_preactivation else "caffe"]

    def has_own_head(self) -> bool:
        """Whether it has weights outside of its backbone that are not ImageNet's top."""
        return not all(is_imagenet_top(node.name, getattr(self.layers[node], "units", 0)) for node in self.head_nodes())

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
        names = [part.name for part in all_layers(layer)]
        holds_backbone = any(map(is_in_any_resnet, names)) or prefixes_in(names)
        if isinstance(layer, keras.Model) or (holds_backbone and not isinstance(layer, TimeDistributed)):
            yield from _leaves(layer)
        else:
            yield layer
