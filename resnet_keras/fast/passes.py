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
            reader.inputs, reader.call = list(step.inputs), None


def move_strides(graph: StepGraph) -> None:
    """Where all readers of a map are 1x1 convs of stride 2, compute only the cells that they read.

    In the paper's ResNet, that is the output of a stage's last block. The stride moves back through its ReLU, add and
    1x1 conv, and comes to rest on its 3x3 conv, so all of those do a quarter of the work.
    """
    readers = graph.readers()
    for step in graph.steps():
        if all(map(_is_strided_1x1, readers[step])) and _can_take_stride(step):
            _give_stride(step, readers)
            for reader in readers[step]:
                reader.operation.strides = (1, 1)


def _give_stride(step: Step, readers: dict[Step, list[Step]]) -> None:
    """Change a step so that it gives only every other row and column of its output."""
    if _is_plain_3x3(step):
        step.operation.strides, step.operation.padding = (2, 2), "valid"
        step.inputs = [Value(Step(layers.ZeroPadding2D(1, "channels_last"), step.inputs))]
        return
    # The step works on each cell alone, so it is enough that its inputs have only those cells.
    for index, value in enumerate(step.inputs):
        if readers[value.step] == [step] and _can_take_stride(value.step):
            _give_stride(value.step, readers)
        else:
            step.inputs[index] = _every_other(value)


def _can_take_stride(step: Step) -> bool:
    if _is_unstrided_conv(step):
        return step.operation.size == (1, 1) or _is_plain_3x3(step)
    return is_relu(step.operation) or (type(step.operation) is layers.Add and _equal_shapes(step))


def _is_unstrided_conv(step: Step) -> bool:
    fold = step.operation
    return isinstance(fold, Fold) and fold.strides == (1, 1) and fold.conv.dilation_rate == (1, 1)


def _is_plain_3x3(step: Step) -> bool:
    return _is_unstrided_conv(step) and step.operation.size == (3, 3) and step.operation.padding == "same"


def _is_strided_1x1(step: Step) -> bool:
    fold = step.operation
    return isinstance(fold, Fold) and fold.size == (1, 1) and fold.strides == (2, 2)


def _equal_shapes(step: Step) -> bool:
    return len({tuple(x.shape) for x in step.call.input_tensors}) == 1


def _every_other(value: Value) -> Value:
    """A 1x1 pool of stride 2 picks those cells."""
    return Value(Step(layers.MaxPooling2D(1, 2, data_format="channels_last"), [value]))
