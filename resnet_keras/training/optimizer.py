"""Adam at the rate that each step is given, with a share of that rate for each weight."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from resnet_keras.network.base import Tensor
from resnet_keras.utils.hardware import on_jax
from resnet_keras.utils.keras_internals import adam_moments, place_in_optimizer


class GivenRate(keras.optimizers.schedules.LearningRateSchedule):
    """A step's program takes the rate as an input, and hands it to the optimiser here while it is being traced."""

    value: Tensor = 0.0

    def __call__(self, step: Tensor) -> Tensor:
        return self.value


class _Adam(keras.optimizers.Adam):
    def __init__(self, rate: GivenRate, shares: Sequence[float], **options: Any) -> None:
        super().__init__(rate, name="adam", **options)
        self._shares = tuple(shares)

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        place = place_in_optimizer(self, variable)
        rate = ops.multiply(learning_rate, self._shares[place])
        if on_jax():
            super().update_step(gradient, variable, rate)
            return
        import tensorflow as tf

        # TensorFlow's own operation gives Keras's numbers in half the time, since it passes over memory less often.
        mean, mean_square = adam_moments(self, place)
        steps = ops.cast(self.iterations + 1, "float32")
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=mean.value.handle,
            v=mean_square.value.handle,
            beta1_power=self.beta_1**steps,
            beta2_power=self.beta_2**steps,
            lr=rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


def adam(
    rate: GivenRate, weights: Sequence[keras.Variable], shares: Sequence[float], precision: str, **options: Any
) -> keras.optimizers.Optimizer:
    """Adam, built for these weights, and with the loss scaling that float16 needs."""
    optimizer = _Adam(rate, shares, **options)
    if precision == "float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(list(weights))
    return optimizer
