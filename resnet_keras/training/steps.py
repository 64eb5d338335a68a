"""One step of training as one program: the losses, their gradients and the optimiser, on either backend."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from resnet_keras.network.base import Tensor
from resnet_keras.training.batches import spec_of_any_batch
from resnet_keras.training.optimizer import GivenRate, adam
from resnet_keras.training.strategy import Devices, share_overflow

Figures = dict[str, Tensor]  # scalars, each the mean over a batch


class Task:
    """What is to be trained, and its optimiser. It must be made in the scope of the devices.

    Args:
        model: holds the weights.
        figures: from a batch's inputs and targets to "loss", and anything else that is worth showing.
        xla: whether XLA compiles the step.
        precision: the one that `figures` computes in.
        share_of: gives a trainable weight's share of the learning rate. With 0, it is left alone.
        **options: for `keras.optimizers.Adam`.
    """

    def __init__(
        self,
        model: keras.Model,
        figures: Callable[[Any, Any], Figures],
        xla: bool,
        precision: str = "float32",
        share_of: Callable[[keras.Variable], float] = lambda _: 1.0,
        **options: Any,
    ) -> None:
        self.model, self.figures, self.xla, self.rate = model, figures, xla, GivenRate()
        self.learning = [weight for weight in model.trainable_weights if share_of(weight)]
        self.optimizer = adam(self.rate, self.learning, list(map(share_of, self.learning)), precision, **options)

    @property
    def state(self) -> list[keras.Variable]:
        """All that a step can change, in the order in which checkpoints hold it."""
        return self.model.weights + self.optimizer.variables


class TensorFlowStep:
    """Called on a batch and a learning rate, it trains on the batch and gives its figures."""

    def __init__(self, task: Task, devices: Devices) -> None:
        self._task, self._devices = task, devices
        self._program: Callable[[Any, Tensor], Figures] | None = None

    def __call__(self, batch: Any, rate: float) -> Figures:
        self._program = self._program or self._compile(batch)
        return self._program(batch, np.float32(rate))

    def store(self) -> None:
        """TensorFlow's steps change the variables themselves, so there is nothing to do."""

    def _compile(self, example: Any) -> Callable[[Any, Tensor], Figures]:
        import tensorflow as tf

        task, count = self._task, self._devices.count
        weights, optimizer = task.learning, task.optimizer

        def differentiate(batch: Any) -> tuple[Figures, list[Tensor]]:
            with tf.GradientTape() as tape:
                figures = task.figures(*batch)
                loss = optimizer.scale_loss(figures["loss"] / count)  # The devices' gradients are added up.
            return figures, tape.gradient(loss, [weight.value for weight in weights], unconnected_gradients="zero")

        # XLA cannot compile the exchange between devices, so with several it compiles only what comes before.
        if task.xla and count > 1:
            differentiate = tf.function(differentiate, jit_compile=True, autograph=False)

        def step(batch: Any) -> Figures:
            figures, gradients = differentiate(batch)
            if count > 1 and isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
                gradients = share_overflow(gradients)
            optimizer.apply(gradients, weights)
            return figures

        on_all_devices = self._devices.spread(step)

        def step_at_rate(batch: Any, rate: Tensor) -> Figures:
            task.rate.value = rate
            return on_all_devices(batch)

        signature = [tf.nest.map_structure(spec_of_any_batch, example), tf.TensorSpec((), tf.float32)]
        return tf.function(step_at_rate, signature, jit_compile=task.xla and count == 1, autograph=False)


class JaxStep:
    """The same on JAX. The variables are of no use until `store`."""

    def __init__(self, task: Task) -> None:
        import jax

        self._variables = variables = task.state
        self._values = [variable.value for variable in variables]
        weights, optimizer = task.learning, task.optimizer

        def values_in(scope: keras.StatelessScope, wanted: list[keras.Variable]) -> list[Tensor]:
            return [scope.get_current_value(variable) for variable in wanted]

        def loss_of(weight_values: list[Tensor], values: list[Tensor], batch: Any) -> tuple[Tensor, Any]:
            known = [*zip(variables, values, strict=True), *zip(weights, weight_values, strict=True)]
            with keras.StatelessScope(known) as scope:
                figures = task.figures(*batch)  # It may move the statistics of batch normalisation.
                return optimizer.scale_loss(figures["loss"]), (figures, values_in(scope, variables))

        def step(values: list[Tensor], batch: Any, rate: Tensor) -> tuple[list[Tensor], Figures]:
            task.rate.value = rate
            before = keras.StatelessScope(list(zip(variables, values, strict=True)))
            gradients, (figures, values) = jax.grad(loss_of, has_aux=True)(values_in(before, weights), values, batch)
            after = keras.StatelessScope(list(zip(variables, values, strict=True)))
            new_weights, new_optimizer = optimizer.stateless_apply(
                values_in(after, optimizer.variables), gradients, values_in(after, weights)
            )
            for update in zip([*weights, *optimizer.variables], [*new_weights, *new_optimizer], strict=True):
                after.add_update(update)
            return values_in(after, variables), figures

        self._program = jax.jit(step, donate_argnums=0)  # The new values take the memory of the old.

    def __call__(self, batch: Any, rate: float) -> Figures:
        self._values, figures = self._program(self._values, batch, np.float32(rate))
        return figures

    def store(self) -> None:
        """Put the values that the steps have reached into the variables."""
        for variable, value in zip(self._variables, self._values, strict=True):
            variable.assign(value)
