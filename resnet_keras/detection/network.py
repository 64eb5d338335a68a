"""The detector's layers: a light pyramid with its proposal head, RoIAlign, and the box head."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from resnet_keras.detection.anchors import LEVELS, Shapes, by_level
from resnet_keras.detection.boxes import centres_and_sizes
from resnet_keras.fast.sparse import sparse_sample
from resnet_keras.network import roi
from resnet_keras.utils import hardware

BINS = 7
_SIZES_FOR_NEXT_MAP = (224.0, 448.0)  # From each of these sizes up, a box is read from the next coarser map.


def pyramid(backbone: keras.Model, anchors: Shapes, channels: int) -> keras.Model:
    """Images to `P3` to `P5`, and to `rpn<level>`: for each anchor, a score and four deltas."""
    outputs, above = {}, None
    for level in reversed(LEVELS):
        x = layers.Conv2D(channels, 1, name=f"fpn{level}_lateral")(backbone.output[f"C{level}"])
        if above is not None:
            x = layers.Add(name=f"fpn{level}_sum")([x, layers.UpSampling2D(name=f"fpn{level}_up")(above)])
        above = x
        outputs[f"P{level}"] = layers.Conv2D(channels, 3, padding="same", name=f"fpn{level}_output")(x)

    shared = layers.Conv2D(channels, 3, padding="same", activation="relu", kernel_initializer=_small(), name="rpn_conv")
    for level, shapes in by_level(anchors).items():
        output = layers.Conv2D(5 * len(shapes), 1, kernel_initializer=_small(), dtype="float32", name=f"rpn{level}")
        outputs[f"rpn{level}"] = output(shared(outputs[f"P{level}"]))
    return keras.Model(backbone.input, outputs, name="pyramid")


def box_head(channels: int, classes: int) -> keras.Model:
    """Aligned crops to class logits, background first, and one refinement of the box."""
    x = crops = keras.Input((BINS * BINS * channels,))
    for index in (1, 2):
        x = layers.Dense(4 * channels, "relu", name=f"box_fc{index}")(x)
    logits = layers.Dense(classes + 1, kernel_initializer=_small(), dtype="float32", name="box_class")(x)
    deltas = layers.Dense(4, kernel_initializer=_small(0.001), dtype="float32", name="box_deltas")(x)
    return keras.Model(crops, [logits, deltas], name="box_head")


def _small(deviation: float = 0.01) -> keras.initializers.Initializer:
    return keras.initializers.RandomNormal(stddev=deviation)


def align(maps: Sequence[tf.Tensor], boxes: tf.Tensor) -> tf.Tensor:
    """RoIAlign, with each box read from the map that suits its size.

    Args:
        maps: those of the `LEVELS`, finest first, each as (batch, height, width, channels).
        boxes: (batch, boxes, 4), in pixels.

    Returns:
        A flat crop for each box, as (batch * boxes, BINS * BINS * channels).
    """
    batch, boxes_per_image, channels = tf.shape(boxes)[0], tf.shape(boxes)[1], maps[0].shape[-1]
    # All cells go into one list, image by image and within an image map by map, so that one lookup serves every box.
    cells = tf.concat([tf.reshape(tf.cast(one, tf.float32), (batch, -1, channels)) for one in maps], axis=1)
    heights = tf.stack([tf.shape(one)[1] for one in maps])
    widths = tf.stack([tf.shape(one)[2] for one in maps])
    first_cell_of_map = tf.cumsum(heights * widths, exclusive=True)
    first_cell_of_image = tf.range(batch) * tf.shape(cells)[1]

    # From here on, each tensor has a row for each box of the whole batch.
    boxes = tf.reshape(boxes, (-1, 4))
    _, sides = centres_and_sizes(boxes)
    size = tf.sqrt(tf.reduce_prod(sides, axis=1, keepdims=True))
    which_map = tf.reduce_sum(tf.cast(size >= _SIZES_FOR_NEXT_MAP, tf.int32), axis=1, keepdims=True)
    stride = tf.gather([2.0**level for level in LEVELS], which_map)
    x1, y1, x2, y2 = tf.split(boxes / stride, 4, axis=1)
    start = tf.repeat(first_cell_of_image, boxes_per_image)[:, None] + tf.gather(first_cell_of_map, which_map)
    height, width = tf.gather(heights, which_map), tf.gather(widths, which_map)
    taps = roi.align_taps(start, height, width, (x1, y1, x2 - x1, y2 - y1), BINS, np.arange(BINS), samples=2)

    cells = tf.reshape(cells, (-1, channels))
    if hardware.gpus():
        crops = roi.sample(cells, taps)
    else:
        index, weight = (tf.reshape(tf.stack(parts, axis=-1), (-1, len(taps))) for parts in zip(*taps, strict=True))
        crops = sparse_sample(cells, index, weight)
    return tf.reshape(crops, (-1, BINS * BINS * channels))
