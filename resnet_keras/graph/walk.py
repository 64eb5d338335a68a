"""The one walk over a built model's graph. Reading a model, rewriting it and probing it are each a visitor."""

from collections.abc import Callable, Sequence
from typing import Any

import keras

from resnet_keras.utils.keras_internals import Call, calls_in_order, graph_of_sequential, has_functional_call


def walk[T](graph: keras.Model, inputs: Sequence[T], visit: Callable[[Call, list[T]], Sequence[T]]) -> list[T]:
    """Carry a value of any kind along each tensor of a graph, and return those of its outputs.

    Args:
        graph: what `graph_of` gives.
        inputs: a value for each of its inputs.
        visit: given a call and the values of its input tensors, returns a value for each of its outputs.
    """
    values = {id(tensor): value for tensor, value in zip(graph.inputs, inputs, strict=True)}
    for call in calls_in_order(graph):
        results = visit(call, [values[id(tensor)] for tensor in call.input_tensors])
        values.update(zip(map(id, call.outputs), results, strict=True))
    return [values[id(tensor)] for tensor in graph.outputs]


def graph_of(model: Any) -> keras.Model | None:
    """The functional graph that a model was built from, if it has one."""
    if isinstance(model, keras.Sequential):
        return graph_of_sequential(model)
    return model if isinstance(model, keras.Model) and isinstance(model, keras.Function) else None


def unaltered_graph_of(model: Any) -> keras.Model | None:
    """The graph behind a model, unless the model has a `call` of its own and so may compute something else."""
    is_plain = type(model) is keras.Sequential or has_functional_call(model)
    return graph_of(model) if is_plain else None
