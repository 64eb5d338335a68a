"""Keeping what was frozen from a model for as long as its weights stay the same."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import keras
import numpy as np
from keras import ops

from resnet_keras.layers import Preprocessing, Tensor

T = TypeVar("T")


class FrozenCache:
    """Holds no reference to the model itself, so it can be a value under a weak key."""

    def __init__(self, model: keras.Model) -> None:
        self._variables = list(model.weights)
        self._preprocessing = [layer for layer in model._flatten_layers() if isinstance(layer, Preprocessing)]
        self._fingerprint: Callable[[], Tensor] = self._project
        self._state: object = None
        self._built: dict[Hashable, Any] = {}
        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            self._fingerprint = tf.function(self._project, autograph=False)

    def get(self, key: Hashable, build: Callable[[], T]) -> T:
        state = np.asarray(self._fingerprint()).tobytes(), [layer.pixels for layer in self._preprocessing]
        if state != self._state:
            self._state, self._built = state, {}
        if key not in self._built:
            self._built[key] = build()
        return self._built[key]

    def _project(self) -> Tensor:
        """A random mix of each weight's rows: one pass over memory, and any step of training changes it."""
        random, parts = np.random.default_rng(0), [ops.zeros(1)]
        for variable in self._variables:
            values = ops.cast(variable, "float32")
            if len(variable.shape) > 1:
                rows = ops.reshape(values, (-1, variable.shape[-1]))
                values = ops.matmul(random.uniform(0.5, 1.5, (1, rows.shape[0])).astype("float32"), rows)
            parts.append(ops.reshape(values, (-1,)))
        return ops.concatenate(parts)
