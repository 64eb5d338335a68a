"""Rewrites that keep a graph's function. Each leaves alone whatever does not meet its precondition."""

from typing import Any

import keras
from keras import layers

from resnet_keras.fast.folded import Fold, is_fixed
from resnet_keras.fast.steps import Step, StepGraph, Value
from resnet_keras.network.normalization import FixedBatchNormalization


def is_relu(operation: Any) -> bool:
    if isinstance(operation, layers.ReLU):
        return type(operation) is layers.ReLU
    return type(operation) is layers.Activation and operation.activation is keras.activations.relu


def _is_plain_conv(conv: Any) -> bool:
    return (
        type(conv) is layers.Conv2D
        and (conv.groups, conv.data_format, conv.variable_dtype) == (1, "channels_last", "float32")
        and conv.activity_regularizer is None
    )


def _is_foldable(norm: Any, training: bool) -> bool:
    return (
        type(norm) in (FixedBatchNormalization, layers.BatchNormalization)
        and norm.axis in (-1, 3)
        and len(norm.weights) == 4
        and norm.activity_regularizer is None
        and (not training or is_fixed(norm))
    )


def fold_norms(graph: StepGraph, training: bool) -> None:
    """Fold a batch normalisation with fixed statistics into the linear conv that it alone reads.

    A conv with a ReLU of its own becomes a `Fold` too, which gives it fusion and lower precision.
    """
    readers = graph.readers()
    for step in graph.steps():
        conv = step.operation
        if not _is_plain_conv(conv):
            continue
        reader, *others = readers[step]
        told_to_train = reader.call is not None and (reader.call.arguments.kwargs | reader.kwargs).get("training")
        is_linear = conv.activation is keras.activations.linear
        if conv.activation is keras.activations.relu:
            step.operation, step.call = Fold(conv, None, conv.strides, conv.padding), None
        elif is_linear and not others and _is_foldable(reader.operation, training or bool(told_to_train)):
            reader.operation = Fold(conv, reader.operation, conv.strides, conv.padding)
            reader.inputs, reader.call = step.inputs, None


def move_strides(graph: StepGraph) -> None:
    """Where all readers of a map are 1x1 convs of stride 2, compute only the cells that they read."""
    readers = graph.readers()

    def is_strided_1x1(step: Step) -> bool:
        fold = step.operation
        return isinstance(fold, Fold) and fold.size == (1, 1) and fold.strides == (2, 2)

    def thin(step: Step) -> bool:
        """Make a step give every other row and column of its output, if it can."""
        operation = step.operation
        if isinstance(operation, Fold) and operation.strides == (1, 1) and operation.conv.dilation_rate == (1, 1):
            if operation.size == (3, 3) and operation.padding == "same":
                operation.strides, operation.padding = (2, 2), "valid"
                step.inputs = [Value(Step(layers.ZeroPadding2D(1, "channels_last"), step.inputs))]
                return True
            pointwise = operation.size == (1, 1)
        else:
            pointwise = is_relu(operation) or (type(operation) is layers.Add and _equal_shapes(step))
        if pointwise:
            step.inputs = [
                value if readers[value.step] == [step] and thin(value.step) else _every_other(value)
                for value in step.inputs
            ]
        return pointwise

    for step in graph.steps():
        if all(map(is_strided_1x1, readers[step])) and thin(step):
            for reader in readers[step]:
                reader.operation.strides = (1, 1)


def _equal_shapes(step: Step) -> bool:
    return len({tuple(x.shape) for x in step.call.input_tensors}) == 1


def _every_other(value: Value) -> Value:
    return Value(Step(layers.MaxPooling2D(1, 2, data_format="channels_last"), [value]))
