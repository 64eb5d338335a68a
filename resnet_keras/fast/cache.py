"""Keeping what was frozen from a model for as long as the model stays the same."""

import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from resnet_keras.fast.programs import Program
from resnet_keras.network.base import Tensor
from resnet_keras.utils.hardware import on_jax
from resnet_keras.utils.keras_internals import all_layers


class FrozenCache:
    """Forgets all that it holds when a layer, a layer's setting or a weight changes.

    It keeps no reference to the model itself, so it can be a value under a weak key.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._settings: list[object] = []
        self._weights = b""
        self._mix_weights: Program | None = None
        self._frozen: dict[Hashable, Any] = {}
        self._live: dict[Hashable, Any] = {}

    def get[T](self, model: keras.Model, key: Hashable, build: Callable[[], T], follows_weights: bool = False) -> T:
        """What `build` gave for this key, if the model has not changed since. Otherwise `build` runs now.

        With `follows_weights`, what it gives reads the model's variables, so it outlasts a change of their values.
        """
        with self._lock:
            settings = _settings_of(model)
            if len(settings) != len(self._settings) or not all(map(_is_unchanged, settings, self._settings)):
                self._settings, self._mix_weights, self._frozen, self._live = settings, None, {}, {}
            if not follows_weights:
                self._forget_if_weights_changed(model)
            built = self._live if follows_weights else self._frozen
            if key not in built:
                built[key] = build()
            return built[key]

    def _forget_if_weights_changed(self, model: keras.Model) -> None:
        if self._mix_weights is None:
            variables = list(model.weights)
            self._mix_weights = Program(partial(_mix, variables), [], on_jax(), variables)
        weights = self._mix_weights()[0].tobytes()
        if weights != self._weights:
            self._weights, self._frozen = weights, {}


def _settings_of(model: keras.Model) -> list[object]:
    """Each layer, followed by its public attributes: its variables, activation, epsilon and so on."""
    settings: list[object] = []
    for layer in all_layers(model):
        settings += [layer, layer.dtype_policy]
        for name, value in vars(layer).items():
            if not name.startswith("_") and not name.endswith("_function"):  # Keras keeps its traced steps in those.
                settings += value if isinstance(value, list) else [value]
    return settings


def _is_unchanged(now: object, before: object) -> bool:
    return now is before or (isinstance(now, int | float | str) and type(now) is type(before) and now == before)


def _mix(variables: list[keras.Variable]) -> list[Tensor]:
    """A random mix of each weight's rows: one pass over memory, and any step of training changes it."""
    random, parts = np.random.default_rng(0), [ops.zeros(1)]
    for variable in variables:
        values = ops.cast(variable, "float32")
        if len(variable.shape) > 1:
            rows = ops.reshape(values, (-1, variable.shape[-1]))
            values = ops.matmul(random.uniform(0.5, 1.5, (1, rows.shape[0])).astype("float32"), rows)
        parts.append(ops.reshape(values, (-1,)))
    return [ops.concatenate(parts)]
