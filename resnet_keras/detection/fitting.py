"""Fitting a detector's settings to the data."""

import math
from typing import Any

import numpy as np

from resnet_keras.detection import anchors, canvas
from resnet_keras.detection.data.dataset import Annotations
from resnet_keras.detection.model import FasterRCNN
from resnet_keras.detection.proposals import MOST_OBJECTS, USUAL_OBJECTS

_USUAL_SIZES = (224, 480)
_SMALL_OBJECT = 20  # pixels. No more than a tenth of the objects should be smaller.
_LARGE_OBJECT = 512  # pixels. No more than a hundredth should grow beyond that, since crops have to hold them.
_LARGEST_BLOWN_UP = 800  # Above this size, images are not enlarged for the sake of small objects.


def _resized_boxes(data: Annotations, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that count, as the network sees them, and their classes' indices."""
    scaled = [canvas.resized_boxes(image.boxes, image.size, size) for image in data]
    counted = ~np.concatenate([image.difficult for image in data])
    if not counted.any():
        raise ValueError("the data has no boxes to train on")
    labels = np.searchsorted(data.classes, [label for image in data for label in image.labels])
    return np.concatenate(scaled)[counted], labels[counted]


def fit_to(data: Annotations, size: int | None = None) -> dict[str, Any]:
    """The classes, image size, anchors and room for objects that suit this data: `FasterRCNN(**fit_to(data))`.

    The size is the images' own, from 224 to 480. Where a tenth of the objects would then be under 20 pixels, it grows
    as far as the images' own resolution, or else 800, while the large objects still fit in a crop.

    Args:
        data: what `read_annotations` gives.
        size: the short side that images are resized to, if it is not to be fitted.
    """
    size = size or _size_for(data)
    shapes = anchors.fit_shapes(*_resized_boxes(data, size))
    return {"classes": data.classes, "size": size, "anchors": shapes, "most_objects": room_for_objects(data)}


def _size_for(data: Annotations) -> int:
    size = int(np.clip(np.median([min(image.size) for image in data]), *_USUAL_SIZES))
    boxes, _ = _resized_boxes(data, size)
    sides = boxes[:, 2:] - boxes[:, :2]
    small, large = np.quantile(np.sqrt(sides.prod(axis=1)), 0.1), np.quantile(sides.max(axis=1), 0.99)
    own_resolution = np.median([float(1 / canvas.scale_for(image.size, 1)) for image in data])
    largest = np.clip(min(own_resolution, size * _LARGE_OBJECT / large), _LARGEST_BLOWN_UP, canvas.LARGEST_SIZE)
    return canvas.CELL * round(min(size * max(_SMALL_OBJECT / small, 1), largest) / canvas.CELL)


def room_for_objects(data: Annotations) -> int:
    """Half as many again as the most crowded image has, in whole hundreds."""
    crowded = max(data, key=lambda image: len(image.boxes))
    if (count := len(crowded.boxes)) > MOST_OBJECTS:
        raise ValueError(
            f"{crowded.path} has {count} objects, and a detector finds up to {MOST_OBJECTS}: cut it into parts"
        )
    return int(np.clip(100 * math.ceil(1.5 * count / 100), USUAL_OBJECTS, MOST_OBJECTS))


def coverage(model: FasterRCNN, data: Annotations) -> dict[str, float]:
    """For each class, the share of its boxes that some anchor overlaps with an IoU of 0.5 or more.

    Args:
        model: the detector whose anchors and image size count.
        data: what `read_annotations` gives.
    """
    boxes, labels = _resized_boxes(data, model.size)
    covered = anchors.best_iou(model.anchors, boxes) >= 0.5
    return {data.classes[index]: float(covered[labels == index].mean()) for index in np.unique(labels)}
