"""Training data as a function of the step, so that resuming and sharding change nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf

from resnet_keras.utils.errors import ImageError


@lru_cache(maxsize=4)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


@dataclass(frozen=True)
class Batches:
    """`load(draws, part)` gives the arrays for `draws[part]`, where each draw is an example's index and a seed."""

    count: int
    size: int  # over all devices
    load: Callable[[list[tuple[int, int]], slice], Any]
    spec: Any  # tf.TensorSpecs, nested as `load`'s arrays are
    seed: int = 0
    # TensorFlow turns an error in `load` into one of its own, so the original is kept here.
    failures: list[ImageError] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.size < 1:
            raise ValueError(f"the batch size must be 1 or more, not {self.size}")

    @property
    def per_epoch(self) -> int:
        return -(-self.count // self.size)

    def _arrays(self, step: int, replica: int, replicas: int) -> list[np.ndarray]:
        epoch, number = divmod(int(step), self.per_epoch)
        indices = _order(self.count, self.seed, epoch).take(number * self.size + np.arange(self.size), mode="wrap")
        seeds = np.random.default_rng([self.seed, epoch, number]).integers(2**31, size=self.size)
        share = self.size // replicas
        part = slice(replica * share, (replica + 1) * share)
        try:
            return tf.nest.flatten(self.load(list(zip(indices.tolist(), seeds.tolist(), strict=True)), part))
        except ImageError as error:
            self.failures.append(error)
            raise

    def _loaded(self, steps: tf.data.Dataset, own: range, replicas: int) -> tf.data.Dataset:
        specs = tf.nest.flatten(self.spec)

        def load(step: tf.Tensor, replica: tf.Tensor) -> Any:
            arrays = tf.numpy_function(self._arrays, [step, replica, replicas], [spec.dtype for spec in specs])
            shaped = [tf.ensure_shape(array, spec.shape) for array, spec in zip(arrays, specs, strict=True)]
            return tf.nest.pack_sequence_as(self.spec, shaped)

        pairs = steps.flat_map(lambda step: tf.data.Dataset.range(own.start, own.stop).map(lambda r: (step, r)))
        return pairs.map(load, num_parallel_calls=tf.data.AUTOTUNE).prefetch(2)

    def epochs(self) -> tf.data.Dataset:
        """One epoch, shuffled anew each time it is read: for a plain `fit`."""
        epoch = tf.data.Dataset.random(self.seed, rerandomize_each_iteration=True).take(1)
        steps = epoch.flat_map(lambda e: tf.data.Dataset.range(self.per_epoch).map(lambda i: e * self.per_epoch + i))
        return self._loaded(steps, range(1), 1).apply(tf.data.experimental.assert_cardinality(self.per_epoch))

    def distributed(self, strategy: tf.distribute.Strategy, start: int, stop: int) -> Any:
        """The steps from `start` to `stop`. Each worker reads only its own devices' share of each batch."""
        replicas = strategy.num_replicas_in_sync
        if self.size % replicas:
            raise ValueError(f"the batch size, {self.size}, must be a multiple of the {replicas} devices")

        def shard(context: tf.distribute.InputContext) -> tf.data.Dataset:
            local = replicas // context.num_input_pipelines
            own = range(context.input_pipeline_id * local, (context.input_pipeline_id + 1) * local)
            return self._loaded(tf.data.Dataset.range(start, stop), own, replicas)

        return (
            strategy.distribute_datasets_from_function(shard) if replicas > 1 else shard(tf.distribute.InputContext())
        )
