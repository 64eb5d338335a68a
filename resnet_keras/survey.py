"""Finding the ResNet in a live Keras model, however it is nested or wrapped."""

import weakref
from collections import Counter
from collections.abc import Iterator
from typing import Any

import keras

from resnet_keras.anatomy import Anatomy, Node
from resnet_keras.layers import Card, Preprocessing
from resnet_keras.naming import NAMINGS, place_of
from resnet_keras.presets import default_labels
from resnet_keras.variants import PIXELS, Pixels

_SETTINGS = ("strides", "padding", "use_bias", "epsilon", "step", "sampling", "scale", "offset")


ORIGINALS: "weakref.WeakKeyDictionary[keras.Model, keras.Model]" = weakref.WeakKeyDictionary()


def original_of(model: keras.Model) -> keras.Model:
    """The model that `optimize` made this one from, or else itself."""
    return ORIGINALS.get(model, model)


class Survey(Anatomy):
    """The anatomy of a live model, with the layer behind each node."""

    def __init__(self, model: keras.Model) -> None:
        if not isinstance(model, keras.Model):
            raise TypeError(f"expected a keras.Model, not {type(model).__name__}")
        self.model = model = original_of(model)
        self.layers: dict[Node, keras.layers.Layer] = {}
        nodes = {layer: self._node(layer) for layer in dict.fromkeys(_leaves(model))}
        calls = {layer: layer._inbound_nodes[:1] for layer in nodes}
        for nested in filter(lambda part: isinstance(part, keras.Function), model._flatten_layers(include_self=False)):
            calls[nested.inputs[0]._keras_history.operation] = nested._inbound_nodes[-1:]
        for layer, node in nodes.items():
            sources = [x._keras_history.operation for call in calls[layer] for x in call.input_tensors]
            node.inputs = [nodes.get(source) or _outside(source) for source in sources]
        super().__init__(list(nodes.values()))

    def _node(self, layer: keras.layers.Layer) -> Node:
        inner = layer.layer if isinstance(layer, keras.layers.TimeDistributed) else layer
        config = {key: getattr(inner, key) for key in _SETTINGS if hasattr(inner, key)}
        if hasattr(inner, "activation"):
            config["activation"] = getattr(inner.activation, "__name__", "other")
        if isinstance(inner, keras.layers.Lambda):
            config["function"] = getattr(inner.function, "__name__", "")
        node = Node(layer.name, type(inner).__name__, config)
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


def _outside(operation: keras.Operation) -> Node:
    """What feeds a layer but is none of the model's own: a nested model, or an operation such as `x - mean`."""
    constants = [call.arguments.args[1:] for call in operation._inbound_nodes[:1]]
    return Node(operation.name, type(operation).__name__, {"arguments_of_call": str(constants)})


def _leaves(container: keras.layers.Layer) -> Iterator[keras.layers.Layer]:
    for layer in container._flatten_layers(include_self=False, recursive=False):
        inner = layer._flatten_layers(include_self=False) if layer._layers else ()
        holds_backbone = any(place_of(part.name, naming) for part in inner for naming in NAMINGS)
        if isinstance(layer, keras.Model) or (holds_backbone and not isinstance(layer, keras.layers.TimeDistributed)):
            yield from _leaves(layer)
        else:
            yield layer
