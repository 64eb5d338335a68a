"""Anchors: their shapes, fitted to the data, and their grid."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from keras import ops

from resnet_keras.detection.boxes import centres_and_sizes, from_centres
from resnet_keras.detection.choosing import Choice
from resnet_keras.network.base import Tensor

LEVELS = (3, 4, 5)  # a level's stride is 2 ** level
Shapes = Sequence[Sequence[float]]  # (width, height) in pixels of the resized image
DEFAULT = [(round(size / ratio**0.5), round(size * ratio**0.5)) for size in (40, 80, 160, 320) for ratio in (0.5, 1, 2)]


def level_of(shape: Sequence[float]) -> int:
    """The coarsest level whose cells are at most a quarter of the anchor's size."""
    return min(max(math.floor(math.log2(math.sqrt(shape[0] * shape[1]) / 4)), LEVELS[0]), LEVELS[-1])


def by_level(shapes: Shapes) -> dict[int, Shapes]:
    return {level: [s for s in shapes if level_of(s) == level] for level in sorted(set(map(level_of, shapes)))}


def cell_centres(rows: Tensor, columns: Tensor, stride: int, offset: float = 0.5) -> Tensor:
    """The (x, y) of each cell in pixels, row by row. `offset` is where that point lies in its cell, from 0 to 1."""
    cells = ops.arange(rows * columns, dtype="int32")
    row = cells // columns
    return (ops.cast(ops.stack([cells - row * columns, row], axis=-1), "float32") + offset) * stride


def grid(shapes: Shapes, level: int, rows: Tensor, columns: Tensor, extents: Tensor) -> Tensor:
    """The boxes of one level, as (batch, n, 4), in the order (row, column, shape).

    Those of the cells beyond an image's extent are padding. `extents` is (batch, 2), in pixels.
    """
    centres = cell_centres(rows, columns, 2**level)
    boxes = ops.reshape(from_centres(centres[:, None], np.array(shapes, np.float32)), (1, -1, 4 * len(shapes)))
    is_within = ops.min(ops.cast(extents, "float32")[:, None] - centres, axis=-1, keepdims=True) > 0
    return ops.reshape(boxes * ops.cast(is_within, "float32"), (ops.shape(extents)[0], -1, 4))


def around(boxes: Tensor, shapes: Shapes, sides: dict[int, tuple[Tensor, Tensor]]) -> Choice:
    """For each of (batch, n, 4) boxes, all anchors of the 3x3 cells around its centre, as (batch, n, anchors).

    The indices count through the grids of all levels, finest first. `sides` has each level's rows and columns.
    """
    centres, _ = centres_and_sizes(boxes)
    indices, is_real, first_of_level = [], [], 0
    for level, own in by_level(shapes).items():
        rows, columns = sides[level]
        neighbours = np.array(list(itertools.product((-1, 0, 1), (-1, 0, 1), range(len(own)))), np.int32)
        cell = ops.cast(centres / 2**level, "int32")
        column, row = cell[..., :1] + neighbours[:, 0], cell[..., 1:] + neighbours[:, 1]
        is_real.append((column >= 0) & (column < columns) & (row >= 0) & (row < rows))
        indices.append(
            ops.where(is_real[-1], first_of_level + (row * columns + column) * len(own) + neighbours[:, 2], 0)
        )
        first_of_level += rows * columns * len(own)
    return Choice(ops.concatenate(indices, axis=-1), ops.concatenate(is_real, axis=-1))


def fit_shapes(boxes: np.ndarray, labels: np.ndarray, count: int = 9) -> list[tuple[float, float]]:
    """k-means on the logs of the boxes' sides. Each class weighs the same, so a rare one gets its own anchors."""
    points = np.log(np.maximum(boxes[:, 2:] - boxes[:, :2], 4))
    weights = 1 / np.bincount(labels)[labels]
    order = np.argsort(points.sum(axis=1))
    centres = points[
        order[np.searchsorted(np.cumsum(weights[order]), (np.arange(count) + 0.5) / count * weights.sum())]
    ]
    for _ in range(30):
        nearest = np.square(points[:, None] - centres).sum(axis=2).argmin(axis=1)
        groups = (nearest == index for index in np.unique(nearest))
        centres = np.array([np.average(points[group], axis=0, weights=weights[group]) for group in groups])
    return sorted({(round(w), round(h)) for w, h in np.exp(centres).tolist()}, key=math.prod)


def best_iou(shapes: Shapes, boxes: np.ndarray) -> np.ndarray:
    """Each box's overlap with its best anchor on the grid."""
    centres, sizes = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2, boxes[:, None, 2:] - boxes[:, None, :2]
    anchors, strides = np.array(shapes), np.array([[2 ** level_of(shape)] for shape in shapes])
    offsets = np.abs(centres % strides - strides / 2)
    shared = np.clip((sizes + anchors) / 2 - offsets, 0, np.minimum(sizes, anchors)).prod(axis=2)
    return (shared / (sizes.prod(axis=2) + anchors.prod(axis=1) - shared)).max(axis=1)
