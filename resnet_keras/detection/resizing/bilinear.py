"""Pillow's bilinear resizing, in operations that every runtime has.

The runtimes' own resizing aliases, and even an error of one grey level moves some boxes. So this rounds as Pillow does.
"""

from keras import ops

from resnet_keras.network.base import Tensor

_ONE = 2**22  # Pillow's weights are integers, in which this stands for 1.


def resized(image: Tensor, size: Tensor) -> Tensor:
    """A float32 image of (height, width, 3) in 0..255, at a new int32 (width, height)."""
    image = ops.cast(image + 0.5, "int32")
    for new_length in (size[0], size[1]):
        image = _with_rows(ops.transpose(image, (1, 0, 2)), new_length)
    return ops.cast(image, "float32")


def _with_rows(image: Tensor, count: Tensor) -> Tensor:
    """Each of `count` new rows is a mean of the old ones near it, weighted by a triangle."""
    rows, columns, _ = ops.shape(image)
    # Lengths are in a unit that makes the middle of every row, old or new, a whole number.
    old_height, new_height = 2 * count, 2 * rows
    radius = ops.maximum(old_height, new_height)
    middles = ops.expand_dims(ops.arange(count, dtype="int32") * new_height + rows, 1)
    first_near = ops.maximum(middles - radius + count, 0) // old_height
    near = first_near + ops.arange(2 * radius // old_height + 1, dtype="int32")

    triangle = ops.maximum(radius - ops.abs(near * old_height + count - middles), 0) * ops.cast(near < rows, "int32")
    weights = _as_weights(triangle, ops.sum(triangle, axis=1, keepdims=True))
    values = ops.take(ops.reshape(image, (rows, -1)), ops.minimum(near, rows - 1), axis=0)
    means = (ops.sum(values * ops.expand_dims(weights, 2), axis=1) + _ONE // 2) // _ONE
    return ops.reshape(means, (-1, columns, 3))


def _as_weights(parts: Tensor, total: Tensor) -> Tensor:
    """`round(parts / total * _ONE)` by long division, since float32 is too coarse for it and int32 too short."""
    halves, rest = 0, parts
    for base in (64, 64, 64, 2 * _ONE // 64**3):
        digit = rest * base // total
        halves, rest = halves * base + digit, rest * base - digit * total
    return (halves + 1) // 2
