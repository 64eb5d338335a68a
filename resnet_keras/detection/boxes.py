"""Box arithmetic. A box is (x1, y1, x2, y2) in pixels, and a box without area is padding."""

import math

from keras import ops

from resnet_keras.network.base import Tensor

_MOST_GROWTH = math.log(1000 / 16)
_LEAST_AREA = 1e-6  # keeps padding from dividing by zero


def centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def from_centres(centres: Tensor, sizes: Tensor) -> Tensor:
    return ops.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


def is_padding(boxes: Tensor) -> Tensor:
    return boxes[..., 2] <= boxes[..., 0]


def iou(first: Tensor, second: Tensor) -> Tensor:
    """Intersection over union of each of n boxes with each of m: (..., n, 4) and (..., m, 4) give (..., n, m)."""
    return paired_iou(first[..., :, None, :], second[..., None, :, :])


def paired_iou(first: Tensor, second: Tensor) -> Tensor:
    """Intersection over union of each box with the one in the same place."""
    shared, union = _intersection_and_union(first, second)
    return shared / union


def paired_giou(first: Tensor, second: Tensor) -> Tensor:
    """The IoU less the empty share of the box around both. Unlike the IoU, it still falls as boxes move apart."""
    shared, union = _intersection_and_union(first, second)
    sides = ops.maximum(first[..., 2:], second[..., 2:]) - ops.minimum(first[..., :2], second[..., :2])
    return shared / union + union / ops.maximum(sides[..., 0] * sides[..., 1], _LEAST_AREA) - 1


def _intersection_and_union(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = ops.unstack(first, 4, axis=-1), ops.unstack(second, 4, axis=-1)
    width = ops.relu(ops.minimum(ax2, bx2) - ops.maximum(ax1, bx1))
    shared = width * ops.relu(ops.minimum(ay2, by2) - ops.maximum(ay1, by1))
    return shared, ops.maximum((ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared, _LEAST_AREA)


def encode(boxes: Tensor, references: Tensor) -> Tensor:
    """The shift, in the reference's sizes, and the log of the growth that turn each reference into its box."""
    (centres, sizes), (from_centre, from_size) = centres_and_sizes(boxes), centres_and_sizes(references)
    sizes, from_size = ops.maximum(sizes, 1e-3), ops.maximum(from_size, 1e-3)
    return ops.concatenate([(centres - from_centre) / from_size, ops.log(sizes / from_size)], axis=-1)


def decode(deltas: Tensor, references: Tensor) -> Tensor:
    centres, sizes = centres_and_sizes(references)
    growth = ops.exp(ops.minimum(deltas[..., 2:], _MOST_GROWTH))
    return from_centres(centres + deltas[..., :2] * sizes, sizes * growth)


def clip(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Cut (batch, n, 4) boxes to their images, whose widths and heights are (batch, 2)."""
    return ops.minimum(ops.relu(boxes), ops.concatenate([sizes, sizes], axis=1)[:, None])
