"""From annotated images to the detector's input."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from resnet_keras.detection.anchors import LEVELS
from resnet_keras.detection.data.dataset import AnnotatedImage, Annotations
from resnet_keras.detection.targets import IGNORED
from resnet_keras.training.batches import Batches
from resnet_keras.utils.bit_depth import Range
from resnet_keras.utils.images import decode, named

_CELL = 2 ** LEVELS[-1]
_GREY = (124, 116, 104)  # about zero after any preprocessing
_ZOOM = (0.8, 1.1)
_SPEC = (
    tf.TensorSpec((None, None, None, 3), tf.uint8),
    {
        "boxes": tf.TensorSpec((None, None, 4)),
        "labels": tf.TensorSpec((None, None), tf.int32),
        "size": tf.TensorSpec((None, 2)),
        "seed": tf.TensorSpec((None,), tf.int32),
    },
)


def resized(original: Sequence[int], size: float) -> tuple[int, int]:
    """The (width, height) with a short side of `size`, or less where the long side would pass 5/3 of it."""
    scale = min(size / min(original), size * 5 / 3 / max(original))
    return max(round(original[0] * scale), 1), max(round(original[1] * scale), 1)


def box_scale(original: Sequence[int], new: Sequence[int]) -> np.ndarray:
    return np.tile(np.divide(new, original), 2).astype(np.float32)


def canvas_for(sizes: Sequence[Sequence[int]]) -> tuple[int, ...]:
    return tuple(_CELL * math.ceil(max(sides) / _CELL) for sides in zip(*sizes, strict=True))


def on_canvas(image: Image.Image, canvas: Any) -> np.ndarray:
    padded = Image.new("RGB", canvas, _GREY)
    padded.paste(image)
    return np.asarray(padded)


def training_batches(
    data: Annotations,
    classes: list[str],
    size: int,
    batch_size: int,
    seed: int,
    mirror: bool,
    value_range: Range | None,
) -> Batches:
    """Images are read from disk as they are needed, and zoomed a little. With `mirror`, half are mirrored."""
    data.check_classes(classes)
    numbers = {name: index + 1 for index, name in enumerate(classes)}

    def example(image: AnnotatedImage, new: tuple[int, int], canvas: Any, rows: int, seed: int) -> tuple[Any, Any]:
        with named(image.path):
            picture = decode(image.path, 2 * size, value_range).resize(new, Image.Resampling.BILINEAR)
        boxes = image.boxes * box_scale(image.size, new)
        if mirror and seed % 2:
            picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            boxes[:, [0, 2]] = new[0] - boxes[:, [2, 0]]
        labels = np.where(image.difficult, IGNORED, [numbers[label] for label in image.labels]).astype(np.int32)
        spare = (0, rows - len(boxes))
        targets = {"boxes": np.pad(boxes, [spare, (0, 0)]), "labels": np.pad(labels, spare)}
        return on_canvas(picture, canvas), targets | {"size": np.array(new, np.float32), "seed": np.int32(seed)}

    def load(draws: list[tuple[int, int]], part: slice) -> Any:
        # The canvas is that of the whole batch, so that each image is padded alike on any number of devices.
        zoom = np.random.default_rng(draws[0][1]).uniform(*_ZOOM)
        sizes = [resized(data[index].size, _CELL * max(round(size * zoom / _CELL), 1)) for index, _ in draws]
        canvas, rows = canvas_for(sizes), max(len(data[index].boxes) for index, _ in draws) + 1
        own = zip(draws[part], sizes[part], strict=True)
        examples = [example(data[index], new, canvas, rows, seed) for (index, seed), new in own]
        return tf.nest.map_structure(lambda *arrays: np.stack(arrays), *examples)

    return Batches(len(data), batch_size, load, _SPEC, seed)
