"""What all of our layers share."""

from typing import Any

import keras

Tensor = Any  # a symbolic Keras tensor, or a tensor of the backend
Shape = tuple[int | None, ...]

# Stored files find a layer under "resnet_keras>ClassName", so a registered class may move but not be renamed.
serializable = keras.saving.register_keras_serializable("resnet_keras")


def avoid_xla(layer: keras.layers.Layer) -> keras.layers.Layer:
    """Keep `compile` from choosing XLA for any model with this layer, since XLA compiles anew for each image size."""
    layer.supports_jit = keras.backend.backend() != "tensorflow"
    return layer
