"""Layers that carry facts about the weights into every kind of file that Keras saves."""

import json
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from resnet_keras.network.base import Tensor, avoid_xla, serializable
from resnet_keras.network.dilation import Spacing, has_preactivation_spacing, output_stride_of
from resnet_keras.network.facts import IRREGULAR, Facts
from resnet_keras.network.layer_names import PREACTIVATION, naming_of, position_of
from resnet_keras.network.prefixes import NAME_IN_A_RESNET, NAME_OF_ADD
from resnet_keras.utils.keras_internals import operations_after, producer_of


class FactsLayer(keras.layers.Layer):
    """A weightless layer that stores its facts in `.weights.h5` files, which have no config to hold them."""

    def facts_to_store(self) -> Facts:
        """What this layer knows at the moment of saving."""
        raise NotImplementedError

    def adopt(self, facts: Facts) -> None:
        """Take over what concerns this layer from the facts that came with newly loaded weights."""

    def save_own_variables(self, store: Any) -> None:
        text = json.dumps(self.facts_to_store().to_json())
        store["note"] = np.frombuffer(text.encode(), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        if "note" in list(store.keys()):
            text = np.asarray(store["note"]).tobytes()
            self.adopt(Facts.from_json(json.loads(text)))


@serializable
class Card(FactsLayer):
    """An identity at the start of the stem that holds the variant, pixels and class names.

    In stored files, the key of these facts is "note".
    """

    def __init__(self, facts: Facts, **kwargs: Any) -> None:
        super().__init__(**{"name": "card", **kwargs, "autocast": False})
        self.facts = facts
        if facts.frcnn:
            avoid_xla(self)

    def adopt(self, facts: Facts) -> None:
        labels = (self.facts.labels or {}) | (facts.labels or {})
        # A keras-frcnn script feeds the same pixels whichever weights it loads, so its card keeps the ones it has.
        pixels = self.facts.pixels if self.facts.frcnn else facts.pixels
        self.facts = replace(self.facts, labels=labels, pixels=pixels)

    def facts_to_store(self) -> Facts:
        """The card's own facts, and those that only the graph behind it can tell."""
        convs, roi_step, foreign_layer = {}, 1, None
        prefix, operations = self.name.removesuffix("card"), operations_after(self)
        own = {layer: layer.name.removeprefix(prefix) for layer in operations if layer.name.startswith(prefix)}
        naming = naming_of(own.values())
        for layer, name in own.items():
            if isinstance(layer, keras.layers.Add) and NAME_OF_ADD.fullmatch(name):
                summands = (producer_of(tensor) for tensor in layer.input)
                foreign = (one.name for one in summands if not _is_usual_summand(own.get(one, ""), one))
                foreign_layer = foreign_layer or next(foreign, None)
            elif isinstance(layer, keras.layers.Conv2D) and (position := position_of(name, naming)):
                convs[position] = Spacing(layer.strides[0], layer.dilation_rate[0])
            elif type(layer).__name__ == "RoiPoolingConv":
                roi_step = layer.step
        height, width = self.input.shape[1:3]
        input_size = (height, width) if height and width else None
        if naming == PREACTIVATION:
            output_stride = 32 if has_preactivation_spacing(convs) else IRREGULAR
        else:
            output_stride = output_stride_of(convs, roi_step) or IRREGULAR
        return replace(self.facts, input_size=input_size, output_stride=output_stride, foreign_layer=foreign_layer)

    def call(self, inputs: Tensor) -> Tensor:
        return inputs

    def compute_output_spec(self, inputs: Tensor) -> Tensor:
        return keras.KerasTensor(inputs.shape, inputs.dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"note": self.facts.to_json()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Card":
        settings = dict(config)
        return cls(Facts.from_json(settings.pop("note")), **settings)


def _is_usual_summand(name: str, operation: keras.Operation) -> bool:
    """Whether a block's add reads a layer of the ResNet's own, or its RoIs, and not the result of a `before_add`."""
    return bool(NAME_IN_A_RESNET.match(name)) or type(operation).__name__ in ("MergeRois", "RoiPoolingConv")
