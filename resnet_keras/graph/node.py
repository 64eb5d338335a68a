"""One layer of a graph, in the same form for a live model and for a config in a file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

_PASSIVE_KINDS = {"Card", "Dropout", "Functional", "Identity", "InputLayer", "Model", "Sequential", "SpatialDropout2D"}
_SETTINGS = (
    "batch_shape",
    "dilation_rate",
    "epsilon",
    "offset",
    "padding",
    "sampling",
    "scale",
    "step",
    "strides",
    "use_bias",
)


@dataclass(eq=False)
class Node:
    """A layer's name, class and settings, and the nodes that it reads. Keras 1 had other keys for some settings."""

    name: str
    kind: str  # the name of the layer's class
    config: dict[str, Any]
    inputs: list["Node"] = field(default_factory=list, repr=False)

    @classmethod
    def of_layer(cls, layer: Any, name: str) -> "Node":
        """A live layer, with those of its settings that we read from a stored config too."""
        config = {key: getattr(layer, key) for key in _SETTINGS if hasattr(layer, key)}
        for key in ("activation", "function"):
            if hasattr(layer, key):
                config[key] = getattr(getattr(layer, key), "__name__", "other")
        return cls(name, type(layer).__name__, config)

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
        return self.kind in _PASSIVE_KINDS

    @property
    def only_trains(self) -> bool:
        """Whether this is dropout or augmentation, which does nothing at inference. RandomCrop still crops."""
        return self.kind.endswith("Dropout") or (self.kind.startswith("Random") and self.kind != "RandomCrop")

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
