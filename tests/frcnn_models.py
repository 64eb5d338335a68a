"""A tiny model from the `frcnn` parts, and inputs for it."""

import keras
import numpy as np

from resnet_keras import frcnn
from tests.helpers import TINY, pixels

MEANS = np.array([103.939, 116.779, 123.68], "float32")
NN = frcnn.Network(depth=TINY)


def detector(nn=NN, classes=4, **head):
    image, rois = keras.Input((None, None, 3)), keras.Input((None, 4))
    base = nn.nn_base(image, trainable=True)
    return keras.Model([image, rois], nn.rpn(base, 9)[:2] + nn.classifier(base, rois, 8, classes, **head))


def inputs(batch=2, count=3, height=70, width=90):
    rois = np.random.default_rng(0).integers(1, 4, (batch, count, 4)).astype("float32")
    return [(pixels(height, width, batch) - MEANS) / 50, rois]
