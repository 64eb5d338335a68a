"""What the detector found in one image."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from resnet_keras.utils.bit_depth import Range
from resnet_keras.utils.images import Source, decode

_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


class Detection(NamedTuple):
    """One object that was found.

    Attributes:
        label: its class.
        score: that class's probability.
        box: x1, y1, x2, y2 in the image's own pixels.
    """

    label: str
    score: float
    box: tuple[float, ...]


@dataclass
class Detections:
    """A sequence of `Detection`s, best first, which draws itself in a notebook.

    Attributes:
        image: the path, PIL image or array that was searched.
        boxes: (objects, 4), as x1, y1, x2, y2 in the image's own pixels.
        labels: each object's class.
        scores: each object's score.
        best_score: the highest score, even if it is below the threshold. It tells "nearly" from "nothing".
        classes: all of the detector's classes.
        proposals: the boxes that the first stage offered, best first.
        value_range: the range that the image was read on, if it is not 8-bit.
    """

    image: Source = field(repr=False)
    boxes: np.ndarray
    labels: list[str]
    scores: np.ndarray
    best_score: float
    classes: list[str] = field(repr=False)
    proposals: np.ndarray = field(repr=False)
    value_range: Range | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Detection:
        return Detection(self.labels[index], float(self.scores[index]), tuple(self.boxes[index].tolist()))

    def __iter__(self) -> Iterator[Detection]:
        return (self[index] for index in range(len(self)))

    def draw(self, side: int | None = None) -> Image.Image:
        """A copy of the image with the boxes on it, each with its class and score.

        Args:
            side: the length to resize its longer side to first. None keeps its size.
        """
        captions = [f"{found.label} {found.score:.2f}" for found in self]
        colours = [self.classes.index(label) for label in self.labels]
        return draw_boxes(decode(self.image, value_range=self.value_range), self.boxes, captions, colours, side)

    def _repr_jpeg_(self) -> bytes:
        buffer = io.BytesIO()
        self.draw(side=640).save(buffer, "JPEG", quality=90)
        return buffer.getvalue()


def draw_boxes(
    image: Source,
    boxes: np.ndarray,
    captions: list[str] | None = None,
    colours: list[int] | None = None,
    side: int | None = None,
) -> Image.Image:
    """A copy of the image with boxes on it.

    Args:
        image: a path, a PIL image or an RGB array in 0..255.
        boxes: (boxes, 4), as x1, y1, x2, y2 in its pixels.
        captions: a text for each box.
        colours: a small integer for each box. Equal numbers get the same colour.
        side: the length to resize the image's longer side to first. None keeps its size.
    """
    original = decode(image)
    scale = side / max(original.size) if side else 1
    picture = original.resize((max(round(scale * original.width), 1), max(round(scale * original.height), 1)))
    pen, thickness = ImageDraw.Draw(picture), max(round(max(picture.size) / 200), 2)
    font = ImageFont.load_default(7 + 3 * thickness)
    for index, box in reversed(list(enumerate((scale * np.asarray(boxes)).tolist()))):
        colour = _COLOURS[colours[index] % len(_COLOURS) if colours else 0]
        pen.rectangle(box, outline=colour, width=thickness)
        if captions and captions[index]:
            corner = (box[0] + thickness, box[1])
            pen.rectangle(pen.textbbox(corner, captions[index], font), fill=colour)
            pen.text(corner, captions[index], "white", font)
    return picture
