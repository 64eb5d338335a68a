"""Box arithmetic. A box is (x1, y1, x2, y2) in pixels."""

import math

import tensorflow as tf

_MOST_GROWTH = math.log(1000 / 16)


def centres_and_sizes(boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def from_centres(centres: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    return tf.concat([centres - sizes / 2, centres + sizes / 2], axis=-1)


def iou(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Intersection over union of each of n boxes with each of m, as (n, m)."""
    ax1, ay1, ax2, ay2 = (side[:, None] for side in tf.unstack(first, 4, axis=1))
    bx1, by1, bx2, by2 = tf.unstack(second, 4, axis=1)
    width = tf.nn.relu(tf.minimum(ax2, bx2) - tf.maximum(ax1, bx1))
    shared = width * tf.nn.relu(tf.minimum(ay2, by2) - tf.maximum(ay1, by1))
    return tf.math.divide_no_nan(shared, (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared)


def encode(boxes: tf.Tensor, references: tf.Tensor) -> tf.Tensor:
    """The shift, in the reference's sizes, and the log of the growth that turn each reference into its box."""
    (centres, sizes), (from_centre, from_size) = centres_and_sizes(boxes), centres_and_sizes(references)
    sizes, from_size = tf.maximum(sizes, 1e-3), tf.maximum(from_size, 1e-3)
    return tf.concat([(centres - from_centre) / from_size, tf.math.log(sizes / from_size)], axis=-1)


def decode(deltas: tf.Tensor, references: tf.Tensor) -> tf.Tensor:
    centres, sizes = centres_and_sizes(references)
    return from_centres(centres + deltas[..., :2] * sizes, sizes * tf.exp(tf.minimum(deltas[..., 2:], _MOST_GROWTH)))


def clip(boxes: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """`size` is the image's (width, height)."""
    return tf.clip_by_value(boxes, 0.0, tf.tile(size, [2]))
