"""RoIAlign on a pyramid: each box is read from the map that suits its size."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from resnet_keras.detection.anchors import LEVELS
from resnet_keras.detection.boxes import centres_and_sizes
from resnet_keras.fast.sparse import sparse_sample
from resnet_keras.network import roi
from resnet_keras.network.base import Tensor

BINS = 7
_SAMPLES = 2  # points along each side of a bin
_STRIDES = 2 ** np.array(LEVELS, np.float32)
# From each of these sizes up, a box is read from the next coarser map.
_SIZES_FOR_NEXT_MAP = np.array([224, 448], np.float32)


def by_products(maps: Sequence[Tensor], boxes: Tensor, extents: Tensor) -> Tensor:
    """Mix each map's rows, and then its columns. Two matrix products suit a GPU, and every runtime has them.

    Args:
        maps: those of the `LEVELS`, finest first, each as (batch, height, width, channels).
        boxes: (batch, boxes, 4), in pixels.
        extents: (batch, 2) integers: the width and height, in pixels, of the part of each image's maps that counts.

    Returns:
        A flat crop for each box, as (batch * boxes, BINS * BINS * channels).
    """
    count, channels = boxes.shape[1], maps[0].shape[-1]
    boxes, extents = ops.reshape(boxes, (-1, 4)), ops.reshape(ops.tile(extents, (1, count)), (-1, 2))
    which_map, crops = _map_of(boxes), []
    for index, (level, features) in enumerate(zip(LEVELS, maps, strict=True)):
        _, height, width, _ = ops.shape(features)
        (x1, y1, x2, y2), cells = ops.split(boxes / 2**level, 4, axis=1), extents // 2**level
        down = roi.align_matrix(y1, y2 - y1, cells[:, 1:], height, BINS, _SAMPLES)
        across = roi.align_matrix(x1, x2 - x1, cells[:, :1], width, BINS, _SAMPLES)
        across *= ops.cast(which_map == index, "float32")[..., None]

        by_row = ops.reshape(ops.transpose(features, (0, 1, 3, 2)), (-1, height, channels * width))
        rows = ops.matmul(ops.reshape(ops.cast(down, features.dtype), (-1, count * BINS, height)), by_row)
        across = ops.transpose(ops.cast(across, features.dtype), (0, 2, 1))
        crops.append(ops.matmul(ops.reshape(rows, (-1, BINS * channels, width)), across))
    channels_last = ops.transpose(ops.reshape(sum(crops[1:], crops[0]), (-1, BINS, channels, BINS)), (0, 1, 3, 2))
    return ops.cast(ops.reshape(channels_last, (-1, BINS * BINS * channels)), "float32")


def by_lookup(maps: Sequence[Tensor], boxes: Tensor) -> Tensor:
    """The same from just the cells that each point needs, which is quicker on a CPU. The whole of each map counts."""
    batch, count, channels = ops.shape(boxes)[0], boxes.shape[1], maps[0].shape[-1]
    # All cells go into one list, image by image and within an image map by map, so that one lookup serves every box.
    cells = ops.concatenate([ops.reshape(one, (batch, -1, channels)) for one in maps], axis=1)
    heights, widths = (ops.stack([ops.shape(one)[axis] for one in maps]) for axis in (1, 2))
    first_cell_of_map = ops.cumsum(heights * widths) - heights * widths
    first_cell_of_image = ops.arange(batch, dtype="int32") * ops.shape(cells)[1]

    # From here on, each tensor has a row for each box of the whole batch.
    boxes = ops.reshape(boxes, (-1, 4))
    which_map = _map_of(boxes)
    x1, y1, x2, y2 = ops.split(boxes / ops.take(_STRIDES, which_map), 4, axis=1)
    start = ops.repeat(first_cell_of_image, count)[:, None] + ops.take(first_cell_of_map, which_map)
    height, width = ops.take(heights, which_map), ops.take(widths, which_map)
    taps = roi.align_taps(start, height, width, (x1, y1, x2 - x1, y2 - y1), BINS, np.arange(BINS), _SAMPLES)

    index, weight = (ops.reshape(ops.stack(parts, axis=-1), (-1, len(taps))) for parts in zip(*taps, strict=True))
    return ops.reshape(sparse_sample(ops.reshape(cells, (-1, channels)), index, weight), (-1, BINS * BINS * channels))


def _map_of(boxes: Tensor) -> Tensor:
    """The place in `LEVELS` for each of (n, 4) boxes, as (n, 1)."""
    _, sides = centres_and_sizes(boxes)
    size = ops.sqrt(sides[:, :1] * sides[:, 1:])
    return ops.sum(ops.cast(size >= _SIZES_FOR_NEXT_MAP, "int32"), axis=1, keepdims=True)
