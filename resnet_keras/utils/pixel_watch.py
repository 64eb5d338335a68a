"""Telling from values alone that pixels were normalised before they reached a model that normalises them itself.

Values are only a sign: random test input looks the same. So this warns, once, and never refuses.
"""

import warnings
from typing import Any

import keras
import numpy as np

from resnet_keras.utils.keras_internals import is_tracing_plain_keras_step

_GRID = 32  # Every so many rows and columns are looked at, which costs next to nothing.


def sign_of_normalising(values: np.ndarray) -> str | None:
    """What seems to have been done to pixels that should be in 0..255, or None if nothing."""
    low, high = float(values.min()), float(values.max())
    if low < -0.1 * high:  # Resampling may overshoot a little.
        return f"run from {low:.3g} to {high:.3g}, as after preprocess_input"
    if values.dtype.kind not in "iu" and 0 < high <= 3:
        return f"run from {low:.3g} to {high:.3g}, as if scaled to 0..1"
    return None


class PixelWatch:
    """Looks at a sample of each batch of images, until it has warned."""

    def __init__(self) -> None:
        self._has_warned = False

    def look_at(self, batch: Any) -> None:
        """Look at an array or a tensor, now or whenever the Keras step that is being traced runs."""
        if self._has_warned or len(batch.shape) != 4 or not keras.backend.is_float_dtype(batch.dtype):
            return
        if isinstance(batch, np.ndarray):
            self._judge(batch[:, ::_GRID, ::_GRID])
        elif keras.backend.backend() == "tensorflow":
            self._look_on_tensorflow(batch)
        elif keras.backend.backend() == "jax":
            import jax

            if not isinstance(batch, jax.core.Tracer):
                self.look_at(np.asarray(batch))

    def _look_on_tensorflow(self, batch: Any) -> None:
        import tensorflow as tf

        if tf.executing_eagerly():
            self._judge(batch[:, ::_GRID, ::_GRID].numpy())
            return
        # A call back into Python can be neither exported nor compiled, so only Keras's own plain steps get one.
        if is_tracing_plain_keras_step():
            tf.numpy_function(self._judge, [batch[:, ::_GRID, ::_GRID]], [])

    def _judge(self, sample: np.ndarray) -> None:
        if self._has_warned or not sample.size:
            return
        sample = sample.astype(np.float32)
        is_dark = sample.min() >= 0 and (sample == np.rint(sample)).all()  # Dark photos hold whole numbers.
        if not is_dark and (sign := sign_of_normalising(sample)):
            self._has_warned = True
            warnings.warn(
                f"this model takes RGB in 0..255 and normalises it itself, but its input's values {sign}. If these "
                "are real images, take that step out, or build the ResNet with include_preprocessing=False",
                stacklevel=1,
            )
