"""The networks that go by the name ResNet, and the pixels that their weights expect. Data only."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from resnet_keras.errors import one_of

LARGEST_SIDE = 4096
OUTPUT_STRIDES = (32, 16, 8)


@dataclass(frozen=True)
class Pixels:
    """How a photo becomes a network's input: resize, crop the centre, order the channels, normalise."""

    bgr: bool
    mean: tuple[float, ...]  # in the network's channel order, on the scale 0..255
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    size: int | tuple[int, int] = 224  # the side of a square, or (height, width)
    crop: float = 0.875  # the short side is resized to size / crop
    interpolation: str = "bicubic"
    value_range: tuple[float, float] | None = None  # the values of black and white in images of more than 8 bits

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", tuple(map(float, self.mean)))
        object.__setattr__(self, "std", tuple(map(float, self.std)))
        if isinstance(self.size, Sequence):
            height, width = self.size
            object.__setattr__(self, "size", height if height == width else (height, width))
        object.__setattr__(self, "value_range", checked_range(self.value_range))
        one_of("interpolation", self.interpolation, ("bicubic", "bilinear", "lanczos", "nearest"))
        channels_fit = len(self.mean) == len(self.std) == 3 and min(self.std) > 0
        if not (channels_fit and 0 < min(self.sides) <= max(self.sides) <= LARGEST_SIDE and 0.1 <= self.crop <= 1):
            raise ValueError(f"impossible preprocessing: {self!r}")

    @property
    def sides(self) -> tuple[int, int]:
        """The height and width that images are brought to."""
        return self.size if isinstance(self.size, tuple) else (self.size, self.size)

    def with_range(self, value_range: Sequence[float] | None) -> "Pixels":
        """These pixels with the range that a caller states, or as they are if none is stated."""
        return self if value_range is None else replace(self, value_range=checked_range(value_range))

    def __str__(self) -> str:
        mean, std = (", ".join(f"{value:g}" for value in values) for values in (self.mean, self.std))
        scale = "" if set(self.std) == {1} else f", over ({std})"
        return f"{'BGR' if self.bgr else 'RGB'} minus ({mean}){scale}"


def checked_range(value_range: Sequence[float] | None) -> tuple[float, float] | None:
    """The (black, white) of deep images as two floats, or a ValueError."""
    if value_range is None:
        return None
    if np.shape(value_range) != (2,) or not -math.inf < value_range[0] < value_range[1] < math.inf:
        raise ValueError(f"value_range must be the values of black and white, such as (0, 4095), not {value_range!r}")
    return float(value_range[0]), float(value_range[1])


PIXELS = {
    "caffe": Pixels(True, (103.939, 116.779, 123.68)),
    "torch": Pixels(False, (123.675, 116.28, 103.53), (58.395, 57.12, 57.375), interpolation="bilinear"),
    "rgb-minus-bgr-means": Pixels(False, (103.939, 116.779, 123.68)),  # what keras-frcnn feeds
    "rgb-minus-means": Pixels(False, (123.7, 116.8, 103.9)),  # what Mask R-CNN feeds
}


@dataclass(frozen=True)
class Traits:
    """What tells apart networks with equal weight shapes. None stands for "not known"."""

    stride_on: str | None = None  # "1x1" or "3x3": the conv of a bottleneck that carries the stride
    conv_bias: bool | None = None
    epsilon: float | None = None
    stem_pool: str | None = None  # "valid", "same", "pad 1" or "ceil"
    stem_conv: str | None = None  # "pad 3" or "same"

    def differences(self, other: "Traits") -> dict[str, tuple[Any, Any]]:
        """The traits that both sides know and disagree on."""
        pairs = {field.name: (getattr(self, field.name), getattr(other, field.name)) for field in fields(self)}
        return {name: (a, b) for name, (a, b) in pairs.items() if None not in (a, b) and a != b}

    def variants(self) -> list[str]:
        """The names of the variants that have these traits."""
        return [name for name, traits in VARIANTS.items() if not self.differences(traits)]

    def feature_length(self, length: int, stride: int) -> int:
        """The cells along a side of `length` pixels, in a feature map of the given stride (4 or more)."""
        after_conv = (length + 1) // 2
        after_pool = (after_conv + {"valid": -1, "ceil": 0}.get(str(self.stem_pool), 1)) // 2
        return -(-after_pool // (stride // 4))


VARIANTS = {
    "torchvision": Traits("3x3", False, 1e-5, "pad 1", "pad 3"),
    "pytorch-frcnn": Traits("1x1", False, 1e-5, "ceil", "pad 3"),
    "keras-applications": Traits("1x1", True, 1.001e-5, "pad 1", "pad 3"),
    "keras-2.2": Traits("1x1", True, 1e-3, "pad 1", "pad 3"),
    "keras-frcnn": Traits("1x1", True, 1e-3, "valid", "pad 3"),
    "mask-rcnn": Traits("1x1", True, 1e-3, "same", "pad 3"),
    "keras-resnet": Traits("1x1", False, 1e-5, "same", "same"),
    "keras-resnet-0.1": Traits("1x1", False, 1e-5, "same", "pad 3"),
}


def traits_of(variant: str) -> Traits:
    return VARIANTS[one_of("variant", variant, VARIANTS)]


@dataclass(frozen=True)
class Depth:
    blocks: tuple[int, int, int, int]  # in stages 2 to 5
    bottleneck: bool
    width: int = 64

    def filters(self, stage: int) -> tuple[int, ...]:
        """The widths of the convs in each block of a stage."""
        width = self.width * 2 ** (stage - 2)
        return (width, width, 4 * width) if self.bottleneck else (width, width)


DEPTHS = {
    18: Depth((2, 2, 2, 2), bottleneck=False),
    34: Depth((3, 4, 6, 3), bottleneck=False),
    50: Depth((3, 4, 6, 3), bottleneck=True),
    101: Depth((3, 4, 23, 3), bottleneck=True),
    152: Depth((3, 8, 36, 3), bottleneck=True),
}
