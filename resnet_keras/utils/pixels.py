"""The ways in which a photo becomes a network's input."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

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
    squash: bool = False  # whether both sides are resized, whatever that does to the image's proportions

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", tuple(map(float, self.mean)))
        object.__setattr__(self, "std", tuple(map(float, self.std)))
        if isinstance(self.size, Sequence):
            height, width = self.size
            object.__setattr__(self, "size", height if height == width else (height, width))
        object.__setattr__(self, "value_range", checked_range(self.value_range))
        one_of("interpolation", self.interpolation, ("bicubic", "bilinear", "lanczos", "nearest"))
        are_numbers = all(map(math.isfinite, self.mean + self.std))
        channels_fit = len(self.mean) == len(self.std) == 3 and are_numbers and min(self.std) > 0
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

    def with_colours_of(self, other: "Pixels") -> "Pixels":
        """These pixels, with the other's order and normalisation of the colours."""
        return replace(self, bgr=other.bgr, mean=other.mean, std=other.std)

    def has_colours_of(self, other: "Pixels") -> bool:
        return self.bgr == other.bgr and np.allclose(self.mean + self.std, other.mean + other.std, 1e-5, 1e-5)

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
    "0..1": Pixels(False, (0, 0, 0), (255, 255, 255)),
    "-1..1": Pixels(False, (127.5, 127.5, 127.5), (127.5, 127.5, 127.5)),
    "0..255": Pixels(False, (0, 0, 0)),
    "detectron2": Pixels(True, (103.53, 116.28, 123.675)),
    "rgb-minus-bgr-means": Pixels(False, (103.939, 116.779, 123.68)),  # what keras-frcnn feeds
    "rgb-minus-means": Pixels(False, (123.7, 116.8, 103.9)),  # what Mask R-CNN feeds
}
# Keras's loaders stretch a whole image to the model's size, so that is how a model of a Keras user's own saw them.
KERAS_LOADING = replace(PIXELS["0..255"], crop=1, interpolation="bilinear", squash=True)
NAMED_PIXELS = ("caffe", "torch", "0..1", "-1..1", "0..255")
StatedPixels = str | Mapping[str, Any]


def stated_pixels(stated: StatedPixels | None) -> Pixels | None:
    """The colours that a caller's `pixels=` stands for, or a ValueError."""
    if not isinstance(stated, Mapping):
        return None if stated is None else PIXELS[one_of("pixels", stated, NAMED_PIXELS)]
    if not {"mean", "std"} <= stated.keys() <= {"mean", "std", "bgr"}:
        raise ValueError(f"pixels must have the keys mean and std, and may have bgr, not {list(stated)}")
    mean, std = (np.asarray(stated[key], float).ravel() for key in ("mean", "std"))
    if not mean.any() and (std == 1).all():
        raise ValueError("a mean of 0 and a std of 1 do not tell the scale: pass pixels='0..1' or pixels='0..255'")
    # PyTorch's users give both on the scale 0..1, and Caffe's on 0..255.
    scale = 255 if max(*np.abs(mean), *std) <= 1 else 1
    mean, std = (np.round(scale * np.repeat(values, 3 if len(values) == 1 else 1), 6) for values in (mean, std))
    return Pixels(bool(stated.get("bgr")), tuple(mean), tuple(std))
