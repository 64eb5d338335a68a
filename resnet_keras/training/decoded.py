"""Decoding each training image once, for as many as fit in memory."""

import math
import threading
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path

from PIL import Image

from resnet_keras.utils.bit_depth import Range
from resnet_keras.utils.images import decode, named

MOST_BYTES = 2 * 2**30
_BYTES_IN_A_PIXEL = 4  # Pillow pads RGB.


class DecodedImages:
    """A run's images, by index. The first `MOST_BYTES` of them are kept, and the others are read again each time.

    Args:
        paths: their files.
        at_least: lets a JPEG be decoded at a fraction of its size, down to this many pixels a side.
        useful_scale: given an image's (width, height), the most that training will ever scale it by. An image that is
            only ever shrunk is shrunk that far at once, whether or not it is kept.
        value_range: the values of black and white in images that are not 8-bit.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        at_least: int,
        useful_scale: Callable[[tuple[int, int]], float | Fraction],
        value_range: Range | None,
    ) -> None:
        self._paths, self._at_least, self._useful_scale, self._value_range = paths, at_least, useful_scale, value_range
        self._kept: dict[int, Image.Image] = {}
        self._free_bytes = MOST_BYTES
        self._lock = threading.Lock()

    def __getitem__(self, index: int) -> Image.Image:
        """The image itself, not a copy, so it must not be changed."""
        if index in self._kept:
            return self._kept[index]
        with named(self._paths[index]):
            image = decode(self._paths[index], self._at_least, self._value_range)
        if (scale := self._useful_scale(image.size)) < 1:
            size = math.ceil(image.width * scale), math.ceil(image.height * scale)
            image = image.resize(size, Image.Resampling.BICUBIC)
        with self._lock:
            if index not in self._kept and (cost := image.width * image.height * _BYTES_IN_A_PIXEL) <= self._free_bytes:
                self._kept[index] = image
                self._free_bytes -= cost
        return image
