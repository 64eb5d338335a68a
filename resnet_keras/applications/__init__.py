"""Stands in for the ResNets of keras.applications, with their arguments, input, layer names and layer order.

As there, the models do not normalise their input. This module's `preprocess_input` is for ResNet v1, and the V2 models
need the one in `resnet_v2`.
"""

from resnet_keras.applications import resnet, resnet50, resnet_v2
from resnet_keras.applications.resnet import (
    ResNet18,
    ResNet34,
    ResNet50,
    ResNet101,
    ResNet152,
    decode_predictions,
    preprocess_input,
)
from resnet_keras.applications.resnet_v2 import ResNet50V2, ResNet101V2, ResNet152V2

__all__ = [
    "ResNet18",
    "ResNet34",
    "ResNet50",
    "ResNet50V2",
    "ResNet101",
    "ResNet101V2",
    "ResNet152",
    "ResNet152V2",
    "decode_predictions",
    "preprocess_input",
    "resnet",
    "resnet50",
    "resnet_v2",
]
