"""What has to be known about a set of weights, but cannot be read off the arrays."""

from dataclasses import asdict, dataclass, fields, replace
from enum import StrEnum
from typing import Any

from resnet_keras.network.plain_layers import PlainLayer
from resnet_keras.network.variants import Traits
from resnet_keras.utils.pixels import Pixels

OUR_WRITER = "resnet_keras"
IRREGULAR = "other"  # stored as `output_stride` where the strides and dilation fit none of 32, 16 and 8


class Status(StrEnum):
    """How well a file tells a fact."""

    RECORDED = "recorded"
    ASSUMED = "assumed"  # from the habits of the library that wrote it
    MISSING = "missing"  # so that its owner has to state it


@dataclass(frozen=True)
class Facts:
    """None stands for "not recorded". The field names are keys in stored files, so they must not change."""

    writer: str | None = None  # the library that built the network
    variant: str | None = None
    traits: Traits | None = None  # Only our own h5 has these.
    pixels: Pixels | None = None
    given: Pixels | None = None  # what the model expects as input, if its one colour step converts that to `pixels`
    has_preprocessing: bool | None = None  # whether the model normalised its input itself
    channels: int | None = None  # of the model's input
    input_size: tuple[int, int] | None = None
    output_stride: int | str | None = None
    top: tuple[str, str] | None = None  # the name and activation of the final dense layer
    top_layers: tuple[PlainLayer, ...] | None = None  # all from the last feature map on, without that activation
    before_preprocessing: tuple[PlainLayer, ...] | None = None
    after_preprocessing: tuple[PlainLayer, ...] | None = None
    front_obstacle: str | None = None  # why the layers in front of the stem cannot be rebuilt
    foreign_layer: str | None = None  # the name of a layer in the backbone that no ResNet has
    pooling: str | None = None  # of the top, from a config file
    activation: str | None = None  # of the top, from a config file
    labels: dict[str, list[str] | None] | None = None  # class names, by the name of the dense layer that has them
    label_names: list[str] | None = None  # class names from a config file, which does not name the layer
    sampling: str | None = None  # of the RoI pooling layer
    frcnn: bool | None = None  # whether `frcnn.nn_base` built the network
    detector: dict[str, Any] | None = None  # the config of the old detector whose network this is

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Facts":
        """Read what `to_json` gave."""
        values = {field.name: stored.get(field.name) for field in fields(cls)}
        for name, record in (("traits", Traits), ("pixels", Pixels), ("given", Pixels)):
            values[name] = record(**stored[name]) if stored.get(name) else None
        for name in ("input_size", "top"):
            values[name] = tuple(stored[name]) if stored.get(name) else None
        for name in ("top_layers", "before_preprocessing", "after_preprocessing"):
            values[name] = tuple(PlainLayer(**layer) for layer in stored[name]) if stored.get(name) else None
        return cls(**values)

    def to_json(self) -> dict[str, Any]:
        """The recorded facts, as plain values."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def updated(self, newer: "Facts") -> "Facts":
        """These facts, with whatever `newer` records in their place."""
        return replace(self, **{name: value for name, value in vars(newer).items() if value is not None})
