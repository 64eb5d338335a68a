"""What all of our layers share."""

from typing import Any

import keras

from resnet_keras.utils.keras_internals import is_choosing_whether_to_compile

Tensor = Any  # a symbolic Keras tensor, or a tensor of the backend
Shape = tuple[int | None, ...]

# Stored files find a layer under "resnet_keras>ClassName", so a registered class may move but not be renamed.
serializable = keras.saving.register_keras_serializable("resnet_keras")


class _OnlyOnRequest:
    """As a layer's `supports_jit`, it is false for `jit_compile="auto"`. A plain False would also overrule True."""

    def __bool__(self) -> bool:
        return not is_choosing_whether_to_compile()


def avoid_xla(layer: keras.layers.Layer) -> keras.layers.Layer:
    """Keep `compile` from choosing XLA by itself for a model with this layer: it compiles anew for each image size."""
    if keras.backend.backend() == "tensorflow":
        layer.supports_jit = _OnlyOnRequest()
    return layer
