"""The ways in which a photo becomes a network's input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from resnet_keras.utils.errors import one_of

LARGEST_SIDE = 4096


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

    @property
    def spread(self) -> float:
        """The standard deviation of a typical photo's values after this normalisation. Before it, that is about 58."""
        return 58 / self.std[0]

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
