"""The resizing of our own detector."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import ops
from PIL import Image

from resnet_keras.detection import canvas
from resnet_keras.detection.canvas import Size
from resnet_keras.detection.resizing import bilinear
from resnet_keras.network.base import Tensor


@dataclass(frozen=True)
class PaddedResizing:
    """A `Resizing` to a short side of `size`, with a limit on the long side, and with grey padding."""

    size: int
    most_pixels_off: float = 0.5

    def pixels_of(self, image: Image.Image) -> np.ndarray:
        return canvas.pixels_at(image, canvas.resized(image.size, self.size))

    def canvas_for(self, size: Size, xla: bool) -> Size:
        return canvas.standard_canvas(size, self.size) if xla else canvas.extent_of([size])

    def to_original(self, boxes: np.ndarray, original: Size) -> np.ndarray:
        return boxes * canvas.box_scale(canvas.resized(original, self.size), original)

    def batch_in_graph(self, image: Tensor, original: Tensor) -> tuple[Tensor, Tensor]:
        size = canvas.resized_in_graph(original, self.size)
        spare, grey = canvas.extents_in_graph(size) - size, np.array(canvas.GREY, "float32")
        padded = ops.pad(bilinear.resized(image, size) - grey, [(0, spare[1]), (0, spare[0]), (0, 0)]) + grey
        return ops.reshape(padded, (1, ops.shape(padded)[0], -1, 3)), size

    def to_original_in_graph(self, boxes: Tensor, original: Tensor, size: Tensor) -> Tensor:
        return boxes * ops.tile(original / size, [2])

    def description(self) -> dict[str, Any]:
        return {
            "rule": "the file itself scales any image to `short_side`, or less if it would pass `longest_side`",
            "short_side": self.size,
            "longest_side": round(self.size * canvas.LONGEST),
            "interpolation": "bilinear",
        }
