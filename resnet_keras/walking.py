"""The one walk over a built model's graph."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import keras

T = TypeVar("T")
Call = Any  # Keras's record of one call of a layer: its `operation`, `arguments`, `input_tensors` and `outputs`


def graph_of(model: Any) -> keras.Model | None:
    """The functional graph that a model was built from, if it has one."""
    if isinstance(model, keras.Sequential):
        return model._functional
    return model if isinstance(model, keras.Model) and isinstance(model, keras.Function) else None


def functional_of(model: Any) -> keras.Model | None:
    """The graph behind a model, unless the model has a `call` of its own and so may compute something else."""
    is_plain = type(model) is keras.Sequential or type(model).call.__qualname__ == "Functional.call"
    return graph_of(model) if is_plain else None


def walk(graph: keras.Model, inputs: Sequence[T], visit: Callable[[Call, list[T]], Sequence[T]]) -> list[T]:
    """Carry a value of any kind along each tensor of a graph, and return those of its outputs.

    Args:
        graph: what `graph_of` gives.
        inputs: a value for each of its inputs.
        visit: given a call and the values of its input tensors, returns a value for each of its outputs.
    """
    values = {id(tensor): value for tensor, value in zip(graph.inputs, inputs, strict=True)}
    for _, calls in sorted(graph._nodes_by_depth.items(), reverse=True):
        for call in calls:
            if call.operation and not call.is_input:
                results = visit(call, [values[id(tensor)] for tensor in call.input_tensors])
                values.update(zip(map(id, call.outputs), results, strict=True))
    return [values[id(tensor)] for tensor in graph.outputs]


def repeat_call(call: Call, operation: Callable[..., Any], tensors: Sequence[Any], **overrides: Any) -> list[Any]:
    """Run `operation` with the arguments of `call`, but on other tensors. The outputs come as a flat list."""
    replacements = {id(old): new for old, new in zip(call.input_tensors, tensors, strict=True)}
    args, kwargs = call.arguments.fill_in(replacements)
    return keras.tree.flatten(operation(*args, **{**kwargs, **overrides}))
