"""One layer of a graph, in the same form for a live model and for a config in a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from resnet_keras.utils.pixels import LARGEST_SIDE

_PASSIVE_KINDS = {"Card", "Dropout", "Functional", "Identity", "InputLayer", "Model", "Sequential", "SpatialDropout2D"}
_SETTINGS = (
    "axis",
    "batch_shape",
    "dilation_rate",
    "epsilon",
    "invert",
    "max_value",
    "negative_slope",
    "offset",
    "padding",
    "sampling",
    "scale",
    "step",
    "strides",
    "threshold",
    "use_bias",
)


def is_custom_module(module: str) -> bool:
    return module.partition(".")[0] not in ("keras", "tf_keras", "tensorflow", "resnet_keras")


def arguments_of(args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments after the first, under their keyword or their place. Those that are None are left out."""
    given = {str(place): value for place, value in enumerate(args) if place} | kwargs
    return {key: value for key, value in given.items() if value is not None and key != "name"}


@dataclass(eq=False)
class Node:
    """A layer's name, class and settings, and the nodes that it reads. Keras 1 had other keys for some settings."""

    name: str
    kind: str  # the name of the layer's class
    config: dict[str, Any]
    inputs: list["Node"] = field(default_factory=list, repr=False)
    arguments: dict[str, Any] = field(default_factory=dict)  # those of its call, after the first
    is_custom: bool = False  # whether its class is neither Keras's nor ours

    @classmethod
    def of_layer(cls, layer: Any, name: str) -> "Node":
        """A live layer, with those of its settings that we read from a stored config too."""
        config = {key: getattr(layer, key) for key in _SETTINGS if hasattr(layer, key)}
        for key in ("activation", "function"):
            if hasattr(layer, key):
                config[key] = getattr(getattr(layer, key), "__name__", "other")
        kind = type(layer).__name__
        if kind == "Lambda":
            config["module"] = getattr(layer.function, "__module__", None)
        if kind == "Normalization" and layer.built:
            config |= {key: np.ravel(getattr(layer, key)) for key in ("mean", "variance")}
        if kind == "Cast":
            config["dtype"] = layer.dtype
        return cls(name, kind, config, is_custom=is_custom_module(type(layer).__module__))

    def upstream(self) -> Iterator["Node"]:
        """All the nodes that feed this one, nearest first."""
        queue, seen = [self], {self}
        for node in queue:
            unseen = [source for source in dict.fromkeys(node.inputs) if source not in seen]
            seen.update(unseen)
            queue += unseen
            yield from unseen

    @property
    def description(self) -> str:
        """The name, and the activation or else the class."""
        return f"{self.name} ({self.config.get('activation', self.kind)})"

    @property
    def is_passive(self) -> bool:
        """Whether this hands its input on unchanged at inference."""
        return self.kind in _PASSIVE_KINDS and not self.is_custom

    @property
    def only_trains(self) -> bool:
        """Whether this is dropout or augmentation, which does nothing at inference. RandomCrop may still crop."""
        is_random = self.kind.startswith(("Random", "Gaussian")) and self.kind != "RandomCrop"
        return (is_random or self.kind.endswith("Dropout")) and not self.is_custom

    @property
    def input_size(self) -> tuple[int, int] | None:
        """The height and width that this layer declares for its input, if it does."""
        shape = self.config.get("batch_shape") or self.config.get("batch_input_shape") or []
        sides = shape[2:] if 3 in shape[1:2] else shape[1:3]  # Theano's models have the colours first.
        return tuple(sides) if len(shape) == 4 and all(side and 3 < side <= LARGEST_SIDE for side in sides) else None

    @property
    def stride(self) -> int:
        strides = self.config.get("strides", self.config.get("subsample", (1, 1)))
        return int(strides[0])

    @property
    def dilation(self) -> int:
        return int(self.config.get("dilation_rate", (1, 1))[0])

    @property
    def has_bias(self) -> bool | None:
        return self.config.get("use_bias", self.config.get("bias"))

    @property
    def padding(self) -> str:
        """The padding of a conv or a pool, in the words of `Traits`. A padding layer just before it counts."""
        if self.config.get("padding", self.config.get("border_mode")) == "same":
            return "same"
        if not self.inputs or self.inputs[0].kind != "ZeroPadding2D":
            return "valid"
        rows = self.inputs[0].config["padding"][0]
        above, below = (rows, rows) if isinstance(rows, int) else rows
        if above == below:
            return f"pad {above}"
        return "ceil" if (above, below) == (0, 1) else f"pad {above}, {below}"
