"""The detector's layers: a light pyramid with its proposal head, and the box head."""

import keras
from keras import layers

from resnet_keras.detection.aligning import BINS
from resnet_keras.detection.anchors import LEVELS, Shapes, by_level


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
