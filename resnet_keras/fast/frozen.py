"""A model as a pure function of flat inputs, with its weights as they are now."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from resnet_keras.fast.folded import FrozenConv
from resnet_keras.fast.rewrite import rewrite
from resnet_keras.graph.walk import unaltered_graph_of
from resnet_keras.network.base import Tensor


class FrozenModel:
    """Called on tensors in a flat list, it gives tensors in a flat list. `options` are those of `rewrite`."""

    def __init__(self, model: keras.Model, precision: str = "float32", **options: bool) -> None:
        self.model = rewrite(model, precision, frozen=True, **options)
        if unaltered_graph_of(self.model) is None:
            raise ValueError(
                f"{model.name} is not a built functional model: wrap it, as keras.Model(inputs, {model.name}(inputs))"
            )
        self.values = [(variable, np.array(variable.numpy())) for variable in self.model.variables]

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        with self.scope():
            outputs = self.model(keras.tree.pack_sequence_as(self.model.input, list(inputs)), training=False)
        return keras.tree.flatten(outputs)

    def scope(self) -> keras.StatelessScope:
        """In this context, `model` computes with the frozen weights."""
        return keras.StatelessScope(self.values)

    def kernels(self) -> list[Tensor]:
        """The kernels of the convs and dense layers, which make up nearly all of a model's size."""
        return [conv.kernel for conv in self._convs()] + [value for _, value in self.values if len(value.shape) > 1]

    def take_kernels(self, new: Iterator[Tensor]) -> None:
        """Compute with the next of these in the place of each of `kernels()`."""
        for conv in self._convs():
            conv.kernel = next(new)
        self.values = [(variable, next(new) if len(value.shape) > 1 else value) for variable, value in self.values]

    def _convs(self) -> list[FrozenConv]:
        return [layer for layer in self.model.layers if isinstance(layer, FrozenConv)]

    def servable(self, names: list[str] | None = None) -> "Servable":
        """This model with these names on its outputs, for every batch and image size."""
        import tensorflow as tf

        outputs = names or [f"output_{index}" for index in range(len(self.model.outputs))]
        inputs = [tf.TensorSpec((None, *x.shape[1:]), x.dtype, x.name) for x in self.model.inputs]
        return Servable([self], lambda *tensors: dict(zip(outputs, self(*tensors), strict=True)), inputs, outputs)

    def flatten(self, batch: Any) -> list[np.ndarray]:
        """A batch that is nested as the model's inputs are, as checked arrays."""
        wanted = self.model.inputs
        if isinstance(batch, dict) and not isinstance(self.model.input, dict):
            batch = [batch[x.name] for x in wanted if x.name in batch]
        given = (
            [batch] if len(wanted) == 1 and not keras.tree.is_nested(self.model.input) else keras.tree.flatten(batch)
        )
        if len(given) != len(wanted) or (isinstance(batch, dict) and batch.keys() != self.model.input.keys()):
            raise ValueError(f"the model takes {len(wanted)} inputs: {', '.join(x.name for x in wanted)}")
        arrays = [np.asarray(array) for array in given]
        for array, x in zip(arrays, wanted, strict=True):
            sizes = zip(array.shape[1:], x.shape[1:], strict=False)
            if array.ndim != len(x.shape) or any(size not in (None, actual) for actual, size in sizes):
                raise ValueError(f"input {x.name} must be a batch of shape {x.shape}, not {array.shape}")
        return arrays


@dataclass(frozen=True)
class Servable:
    """A function with named inputs and outputs, for a converter.

    Attributes:
        frozen: the models whose kernels the function uses.
        function: from tensors, in the order of `inputs`, to a dict of tensors.
        inputs: a named `tf.TensorSpec` for each.
        outputs: the keys of that dict, in order.
    """

    frozen: list[FrozenModel]
    function: Callable[..., dict[str, Tensor]]
    inputs: list[Any]
    outputs: list[str]

    def kernels(self) -> list[Tensor]:
        return [kernel for model in self.frozen for kernel in model.kernels()]

    def replace_kernels(self, kernels: Sequence[Tensor]) -> None:
        """Compute with these in the place of `kernels()`.

        Converters copy a graph many times over, so exports keep the kernels out of it until the last moment.
        """
        new = iter(kernels)
        for model in self.frozen:
            model.take_kernels(new)

    def traced(self) -> Any:
        """The function as one TensorFlow graph."""
        import tensorflow as tf

        return tf.function(lambda *inputs: self.function(*inputs), self.inputs, autograph=False)
