"""What `detect` and `export` need to know about a detector's resizing."""

from typing import Any, Protocol

import numpy as np
from PIL import Image

from resnet_keras.detection.canvas import Size
from resnet_keras.network.base import Tensor


class Resizing(Protocol):
    """Each step exists twice: on the host for `detect`, and on tensors for an export, which holds its own resizing."""

    @property
    def most_pixels_off(self) -> float:
        """How far the corner of a box may differ between those two."""

    def pixels_of(self, image: Image.Image) -> np.ndarray:
        """The resized image, as uint8."""

    def canvas_for(self, size: Size, xla: bool) -> Size:
        """The size that a resized image is padded to. Images with the same one can share a batch."""

    def to_original(self, boxes: np.ndarray, original: Size) -> np.ndarray:
        """Boxes of the resized image, in the pixels of the original."""

    def batch_in_graph(self, image: Tensor, original: Tensor) -> tuple[Tensor, Tensor]:
        """A batch of this one float32 image on its canvas, and the int32 width and height that it has there."""

    def to_original_in_graph(self, boxes: Tensor, original: Tensor, size: Tensor) -> Tensor:
        """`to_original`, with both sizes as float32 tensors."""

    def description(self) -> dict[str, Any]:
        """The rule in plain values, for the user of an export."""
