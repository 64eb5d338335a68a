"""Training data as a function of the step, so that resuming and sharding change nothing."""

import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import lru_cache
from typing import Any

import keras
import numpy as np

from resnet_keras.utils import hardware
from resnet_keras.utils.read_ahead import ahead_of_time

Draw = tuple[int, int]  # an example's index, and a seed for its augmentation
WHOLE = slice(None)


class Steps:
    """A batch for each step, without end.

    Args:
        size: the examples in a batch, over all devices.
        per_epoch: the steps that make an epoch.
    """

    def __init__(self, size: int, per_epoch: int) -> None:
        self.size, self.per_epoch = size, per_epoch

    def at(self, step: int, part: slice = WHOLE) -> Any:
        """The batch of one step, or a part of it."""
        raise NotImplementedError

    def on_device(self, steps: range, part: slice = WHOLE, twice: bool = False) -> Generator[Any, None, None]:
        """The batches of these steps as tensors. Other threads make and copy them while the network runs.

        With `twice`, each example is followed by its copy, which leaves a mean over the batch as it is.
        """

        def to_tensor(array: np.ndarray) -> Any:
            return keras.ops.convert_to_tensor(np.repeat(array, 2, axis=0) if twice else array)

        def send(step: int) -> Any:
            return keras.tree.map_structure(to_tensor, self.at(step, part))

        threads = min(hardware.cores(), 16)
        return ahead_of_time(send, steps, threads + 1, threads)


class Batches(Steps):
    """A run's examples, shuffled anew for each epoch.

    Args:
        count: the number of examples.
        size: the examples in a batch, over all devices.
        load: `load(draws, part)` gives the inputs and targets for `draws[part]`, as nested arrays.
        seed: for the order and the draws' seeds.
        groups: a number for each example. As far as their counts allow, a batch holds examples of one group.
    """

    def __init__(
        self,
        count: int,
        size: int,
        load: Callable[[list[Draw], slice], Any],
        seed: int = 0,
        groups: Sequence[int] | None = None,
    ) -> None:
        if size < 1:
            raise ValueError(f"the batch size must be 1 or more, not {size}")
        super().__init__(size, -(-count // size))
        self.load = load
        self._seed, self._groups = seed, np.zeros(count) if groups is None else np.array(groups)
        self._epoch = lru_cache(maxsize=4)(self._plan_epoch)

    def _plan_epoch(self, epoch: int) -> np.ndarray:
        """The examples of each batch, as (batches, size). The last one is filled up with the first examples."""
        shuffled = np.random.default_rng([self._seed, epoch]).permutation(len(self._groups))
        places_by_group = np.argsort(self._groups[shuffled], kind="stable")
        places = np.resize(places_by_group, (self.per_epoch, self.size))
        # Each batch goes where its first example was, which mixes the groups again.
        return shuffled[places[np.argsort(places[:, 0])]]

    def at(self, step: int, part: slice = WHOLE) -> Any:
        epoch, number = divmod(step, self.per_epoch)
        seeds = np.random.default_rng([self._seed, epoch, number]).integers(2**31, size=self.size)
        return self.load(list(zip(self._epoch(epoch)[number].tolist(), seeds.tolist(), strict=True)), part)

    def for_keras(self) -> Any:
        """One epoch, shuffled anew each time it is read: for a plain `fit`."""
        if hardware.on_jax():
            return _Epochs(self)
        # Keras would fix a PyDataset's shapes to those of its first batches.
        import tensorflow as tf

        epochs = itertools.count()

        def next_epoch() -> Iterator[Any]:
            first = next(epochs) * self.per_epoch
            return self.on_device(range(first, first + self.per_epoch))

        signature = tf.nest.map_structure(spec_of_any_batch, self.at(0))
        dataset = tf.data.Dataset.from_generator(next_epoch, output_signature=signature)
        return dataset.apply(tf.data.experimental.assert_cardinality(self.per_epoch))


def spec_of_any_batch(array: Any) -> Any:
    """The `tf.TensorSpec` that an array has in every batch of a run. Only the sides of images may differ."""
    import tensorflow as tf

    shape = tuple(array.shape)
    return tf.TensorSpec((shape[0], None, None, shape[3]) if len(shape) == 4 else shape, array.dtype)


class _Epochs(keras.utils.PyDataset):
    def __init__(self, batches: Batches) -> None:
        super().__init__(workers=hardware.cores())
        self._batches, self._first_step = batches, 0

    def __len__(self) -> int:
        return self._batches.per_epoch

    def __getitem__(self, number: int) -> Any:
        return self._batches.at(self._first_step + number)

    def on_epoch_end(self) -> None:
        self._first_step += len(self)
