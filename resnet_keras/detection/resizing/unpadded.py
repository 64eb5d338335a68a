"""The resizing of keras-frcnn and its relatives."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import ops
from PIL import Image

from resnet_keras.detection import canvas
from resnet_keras.detection.canvas import Size
from resnet_keras.detection.resizing.cubic import PILLOW, Cubic, resized
from resnet_keras.network.base import Tensor
from resnet_keras.utils.errors import ImageError

MOST_PIXELS = 4096**2  # of a resized image
_LONGEST_PHOTO = 8192  # Up to this side, an export gets the long side to the pixel. Beyond it, one may be added.


@dataclass(frozen=True)
class UnpaddedResizing:
    """A `Resizing` to a short side of `size`, with the long side rounded down, and with no limit and no padding.

    Attributes:
        size: the short side.
        cubic: the interpolation.
        floors_boxes: whether a box goes back by the short side's ratio alone, and is rounded down to whole pixels.
    """

    size: int
    cubic: Cubic
    floors_boxes: bool

    @property
    def most_pixels_off(self) -> float:
        """Where a corner is a whole number exactly, the scripts' division may come out just below it."""
        return 1.0 if self.floors_boxes else 0.5

    def size_for(self, original: Size) -> Size:
        width, height = original
        long = self._long_side(min(original), max(original))
        return (self.size, long) if width <= height else (long, self.size)

    def _long_side(self, short: int, long: int) -> int:
        return int(self.size / short * long)

    def pixels_of(self, image: Image.Image) -> np.ndarray:
        width, height = size = self.size_for(image.size)
        if width * height > MOST_PIXELS:
            raise ImageError(f"this detector would enlarge it to {width}x{height}, past {MOST_PIXELS:,} pixels")
        if self.cubic == PILLOW:
            return np.asarray(image.resize(size, Image.Resampling.BICUBIC))
        return ops.convert_to_numpy(ops.cast(resized(np.asarray(image), size, self.cubic), "uint8"))

    def canvas_for(self, size: Size, xla: bool) -> Size:
        return size

    def to_original(self, boxes: np.ndarray, original: Size) -> np.ndarray:
        if self.floors_boxes:
            return (boxes.astype(float) // (self.size / min(original))).astype(np.float32)
        return boxes * canvas.box_scale(self.size_for(original), original)

    def batch_in_graph(self, image: Tensor, original: Tensor) -> tuple[Tensor, Tensor]:
        short, long = ops.min(original), ops.max(original)
        shorts, longs = self._sides_that_fall_short()
        long_side = self.size * long // short - ops.max(ops.cast((short == shorts) & (long == longs), "int32"))
        is_wide = original[0] > original[1]
        size = ops.stack([ops.where(is_wide, long_side, self.size), ops.where(is_wide, self.size, long_side)])
        return ops.reshape(resized(ops.floor(image + 0.5), size, self.cubic), (1, size[1], size[0], 3)), size

    def _sides_that_fall_short(self) -> np.ndarray:
        """The short and the long sides, as two rows, at which float64 comes out just below a whole number.

        The scripts then round down a whole pixel. Not every runtime has float64, so an export looks these up.
        """
        sides = [
            (short, long)
            for short in range(1, _LONGEST_PHOTO + 1)
            for long in range(short, _LONGEST_PHOTO + 1, short // math.gcd(short, self.size))
            if self._long_side(short, long) < self.size * long // short
        ]
        return np.array([(0, 0), *sides], np.int32).T

    def to_original_in_graph(self, boxes: Tensor, original: Tensor, size: Tensor) -> Tensor:
        if self.floors_boxes:
            # The half keeps a whole number whole, in a runtime that divides by multiplying.
            return ops.floor((boxes * ops.min(original) + 0.5) / self.size)
        return boxes * ops.tile(original / size, [2])

    def description(self) -> dict[str, Any]:
        return {
            "rule": "the file itself scales any image to `short_side`",
            "short_side": self.size,
            "interpolation": self.cubic.name,
        }
