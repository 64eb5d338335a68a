"""The devices that a run trains on. This is the only module that knows `tf.distribute`."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import keras

from resnet_keras.fast.programs import require_graph_backend
from resnet_keras.fast.rewrite import POLICIES
from resnet_keras.network.base import Tensor
from resnet_keras.utils import hardware
from resnet_keras.utils.errors import one_of

Strategy = Any  # a tf.distribute.Strategy


class Devices:
    """One device, or those of a strategy.

    Args:
        strategy: None for the machines in TF_CONFIG, or else all local GPUs. JAX trains on one device.
    """

    def __init__(self, strategy: Strategy | None = None) -> None:
        require_graph_backend()
        if hardware.on_jax() and (strategy or os.environ.get("TF_CONFIG")):
            raise ValueError("on JAX, training runs on one device: leave out strategy= and TF_CONFIG")
        self._strategy: Strategy = strategy or _default_strategy()
        self.count, self.is_chief = 1, True
        if self._strategy is not None:
            self.count = self._strategy.num_replicas_in_sync
            self.is_chief = self._strategy.cluster_resolver is None or self._strategy.extended.should_checkpoint

    def scope(self) -> AbstractContextManager[Any]:
        """Variables that are made in this context have a copy on each device."""
        return self._strategy.scope() if self._strategy else nullcontext()

    def own_part(self, batch_size: int) -> slice:
        """The part of each batch that this machine's devices work on."""
        if batch_size % self.count:
            raise ValueError(f"the batch size, {batch_size}, must be a multiple of the {self.count} devices")
        own, share = self._own_replicas(), batch_size // self.count
        return slice(own[0] * share, (own[-1] + 1) * share)

    def _own_replicas(self) -> list[int]:
        if self._strategy is None:
            return [0]
        numbers = self._strategy.experimental_distribute_values_from_function(lambda c: c.replica_id_in_sync_group)
        return list(map(int, self._strategy.experimental_local_results(numbers)))

    def spread(self, step: Callable[[Any], dict[str, Tensor]]) -> Callable[[Any], dict[str, Tensor]]:
        """Make `step` share this machine's part of a batch among its devices, and give the mean of its figures."""
        strategy, own = self._strategy, self._own_replicas()
        if strategy is None:
            return step

        def on_all_devices(batch: Any) -> dict[str, Tensor]:
            def share_of(context: Any) -> Any:
                place = own.index(context.replica_id_in_sync_group)
                return keras.tree.map_structure(lambda array: keras.ops.split(array, len(own))[place], batch)

            figures = strategy.run(step, args=(strategy.experimental_distribute_values_from_function(share_of),))
            return {name: strategy.reduce("MEAN", value, axis=None) for name, value in figures.items()}

        return on_all_devices


@cache
def _default_strategy() -> Strategy | None:
    """With TF_CONFIG, this must run before any other TensorFlow work."""
    if hardware.on_jax():
        return None
    import tensorflow as tf

    if os.environ.get("TF_CONFIG"):
        return tf.distribute.MultiWorkerMirroredStrategy()
    return tf.distribute.MirroredStrategy() if len(hardware.gpus()) > 1 else None


def devices_in_step() -> int:
    """The number of devices that share the step which is being traced. TensorFlow adds up their gradients."""
    if hardware.on_jax():
        return 1
    import tensorflow as tf

    return tf.distribute.get_strategy().num_replicas_in_sync


def share_overflow(gradients: list[Tensor]) -> list[Tensor]:
    """Make the gradients of every device overflow if those of one did.

    Keras's loss scaling skips a step whose gradients overflowed, but it looks at one device only.
    """
    import tensorflow as tf

    is_finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(gradient)) for gradient in gradients])
    overflows = tf.distribute.get_replica_context().all_reduce("SUM", tf.cast(~is_finite, tf.float32))
    return [tf.where(overflows > 0, float("nan"), gradients[0]), *gradients[1:]]


def training_precision(precision: str | None) -> str:
    """bfloat16 where it is known to be quick, unless the caller has chosen."""
    if precision is None:
        return "bfloat16" if hardware.has_hardware_for("bfloat16") else "float32"
    hardware.warn_if_slow(one_of("precision", precision, POLICIES))
    return precision
