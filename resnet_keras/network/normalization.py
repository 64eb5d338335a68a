"""Batch normalisation that never learns."""

from typing import Any

import keras
from keras import ops

from resnet_keras.network.base import Shape, Tensor, serializable


@serializable
class FixedBatchNormalization(keras.layers.Layer):
    """Batch normalisation whose gamma, beta, mean and variance never change in training.

    Detectors train on one or two images at a time, which is too few to estimate statistics from. This layer keeps the
    pretrained ones. Gradients pass through to its input, and its arithmetic is float32 under any dtype policy.

    Args:
        epsilon: added to the variance. It must be the one that the weights were trained with.
        axis: that of the channels.
        moving_variance_initializer: the variance until weights are loaded.
        **kwargs: those of any Keras layer, such as `name`.

    Example:
        >>> layer = rk.FixedBatchNormalization()
        >>> layer.build((None, 8))
        >>> len(layer.weights), len(layer.trainable_weights)
        (4, 0)
    """

    def __init__(
        self, epsilon: float = 1e-3, axis: int = -1, moving_variance_initializer: Any = "ones", **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.epsilon, self.axis = epsilon, axis
        self.moving_variance_initializer = keras.initializers.get(moving_variance_initializer)
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        def fixed(name: str, initializer: Any) -> keras.Variable:
            shape = (input_shape[self.axis],)
            return self.add_weight(name=name, shape=shape, initializer=initializer, trainable=False, autocast=False)

        self.gamma = fixed("gamma", "ones")
        self.beta = fixed("beta", "zeros")
        self.moving_mean = fixed("moving_mean", "zeros")
        self.moving_variance = fixed("moving_variance", self.moving_variance_initializer)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        shape = [1] * len(inputs.shape)
        shape[self.axis] = -1
        scale, shift = scale_and_shift(self)
        outputs = ops.cast(inputs, scale.dtype) * ops.reshape(scale, shape) + ops.reshape(shift, shape)
        return ops.cast(outputs, self.compute_dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        initializer = keras.initializers.serialize(self.moving_variance_initializer)
        own = {"epsilon": self.epsilon, "axis": self.axis, "moving_variance_initializer": initializer}
        return super().get_config() | own


def scale_and_shift(norm: keras.layers.Layer) -> tuple[Tensor, Tensor]:
    """What a batch normalisation multiplies by and then adds, at inference."""
    scale = ops.rsqrt(norm.moving_variance + norm.epsilon) * norm.gamma
    return scale, norm.beta - scale * norm.moving_mean
