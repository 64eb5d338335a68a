"""The detector's layers: a light pyramid with its proposal head, and the box heads."""

import keras
import numpy as np
from keras import layers, ops

from resnet_keras.detection.aligning import BINS
from resnet_keras.detection.anchors import LEVELS, Shapes, by_level
from resnet_keras.network.base import Tensor

# A box head's corrections are small, so it learns them enlarged.
DELTA_SCALE = np.array([10, 10, 5, 5], np.float32)
_FIRST_LOGIT = -4.0  # Nearly all anchors are background, so they start out saying so.


def pyramid(backbone: keras.Model, anchors: Shapes, channels: int, layer_norm: bool) -> keras.Model:
    """Images to `P3` to `P5`, and to `rpn<level>`: for each anchor, a score and four deltas."""

    def conv(x: Tensor, size: int, name: str) -> Tensor:
        x = layers.Conv2D(channels, size, padding="same", name=name)(x)
        return (
            layers.LayerNormalization(epsilon=1e-5, center=False, scale=False, name=f"{name}_norm")(x)
            if layer_norm
            else x
        )

    outputs, above = {}, None
    for level in reversed(LEVELS):
        x = conv(backbone.output[f"C{level}"], 1, f"fpn{level}_lateral")
        if above is not None:
            x = layers.Add(name=f"fpn{level}_sum")([x, layers.UpSampling2D(name=f"fpn{level}_up")(above)])
        above = x
        outputs[f"P{level}"] = conv(x, 3, f"fpn{level}_output")

    shared = layers.Conv2D(channels, 3, padding="same", activation="relu", kernel_initializer=_small(), name="rpn_conv")
    for level, shapes in by_level(anchors).items():
        start = {
            "kernel_initializer": _small(),
            "bias_initializer": keras.initializers.Constant([_FIRST_LOGIT, 0, 0, 0, 0] * len(shapes)),
        }
        output = layers.Conv2D(5 * len(shapes), 1, **start, dtype="float32", name=f"rpn{level}")
        outputs[f"rpn{level}"] = output(shared(outputs[f"P{level}"]))
    return keras.Model(backbone.input, outputs, name="pyramid")


def halves(pyramid: keras.Model) -> tuple[keras.Model, keras.Model]:
    """The backbone, which gives a list of maps, and the new layers that read that list. Both share the weights."""
    features = [pyramid.get_layer(f"fpn{level}_lateral").input for level in LEVELS]
    return keras.Model(pyramid.input, features), keras.Model(features, pyramid.output)


def box_head(channels: int, classes: int, name: str) -> keras.Model:
    """Aligned crops to class logits, background first, and one refinement of the box."""
    x = crops = keras.Input((BINS * BINS * channels,))
    for index in (1, 2):
        x = layers.Dense(4 * channels, "relu", name=f"box_fc{index}")(x)
    logits = layers.Dense(classes + 1, kernel_initializer=_small(), dtype="float32", name="box_class")(x)
    deltas = layers.Dense(4, kernel_initializer=_small(0.001), dtype="float32", name="box_deltas")(x)
    return keras.Model(crops, [logits, deltas], name=name)


def run_box_head(head: keras.Model, crops: Tensor, precision: str) -> tuple[Tensor, Tensor]:
    """A box head's logits and deltas. Its two wide layers, which are nearly all of the work, use this precision."""
    x = ops.cast(crops, precision)
    for layer in (head.get_layer("box_fc1"), head.get_layer("box_fc2")):
        x = ops.relu(ops.matmul(x, ops.cast(layer.kernel, precision)) + ops.cast(layer.bias, precision))
    x = ops.cast(x, "float32")
    return head.get_layer("box_class")(x), head.get_layer("box_deltas")(x) / DELTA_SCALE


def _small(deviation: float = 0.01) -> keras.initializers.Initializer:
    return keras.initializers.RandomNormal(stddev=deviation)
