"""A functional model as a flat, editable list of steps, and back."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import keras

from resnet_keras.graph.walk import unaltered_graph_of, walk
from resnet_keras.network.base import Tensor
from resnet_keras.utils.keras_internals import Call, repeat_call, takes_training_argument


class Value(NamedTuple):
    """One output of a step."""

    step: "Step"
    port: int = 0  # which of the step's outputs


@dataclass(eq=False)
class Step:
    """One call of a layer or operation. The model's inputs are steps without an operation."""

    operation: Any  # a layer, a keras.ops operation, or what a pass has put in their place
    inputs: list[Value]
    call: Call = (
        None  # Keras's record of the call, which knows how the inputs were nested; None once a pass replaced it
    )
    kwargs: dict[str, Any] = field(default_factory=dict)

    def run(self, operation: Callable[..., Any], tensors: list[Tensor]) -> list[Tensor]:
        if self.call is None:
            return keras.tree.flatten(operation(tensors[0] if len(tensors) == 1 else tensors))
        return repeat_call(self.call, operation, tensors, **self.kwargs)


class StepGraph:
    """Nested models are inlined. Passes edit steps in place; whatever no output needs is dropped."""

    def __init__(self, model: keras.Model) -> None:
        self.model = model
        self.inputs = [Step(None, []) for _ in model.inputs]
        self.outputs = _inline(model, [Value(step) for step in self.inputs], {})

    def steps(self) -> list[Step]:
        """The steps that the outputs need, each after those that it reads."""
        order: dict[Step, None] = {}
        stack = [value.step for value in self.outputs]
        while stack:
            pending = [value.step for value in stack[-1].inputs if value.step not in order]
            if pending:
                stack += reversed(pending)
            else:
                order[stack.pop()] = None
        return [step for step in order if step.operation is not None]

    def readers(self) -> dict[Step, list[Step]]:
        """Who reads each step. The model's caller counts as a step without an operation."""
        readers = defaultdict(list)
        for step in (*self.steps(), Step(None, self.outputs)):
            for value in step.inputs:
                readers[value.step].append(step)
        return readers

    def build(self, run: Callable[[Step, list[Tensor]], list[Tensor]], name: str) -> keras.Model:
        """A model with the original's inputs, outputs, their nesting and their names."""
        inputs = [keras.Input(batch_shape=x.shape, dtype=x.dtype, name=x.name) for x in self.model.inputs]
        tensors = {step: [x] for step, x in zip(self.inputs, inputs, strict=True)}
        for step in self.steps():
            tensors[step] = run(step, [tensors[source][port] for source, port in step.inputs])
        outputs = []
        for (step, port), original in zip(self.outputs, self.model.outputs, strict=True):
            x = tensors[step][port]
            outputs.append(x if x.dtype == original.dtype else keras.ops.cast(x, original.dtype))
        nested = keras.tree.pack_sequence_as
        model = keras.Model(nested(self.model.input, inputs), nested(self.model.output, outputs), name=name)
        model.output_names = list(self.model.output_names)  # `compile` finds losses and metrics by these
        return model


def _inline(model: keras.Model, inputs: list[Value], context: dict[str, Any]) -> list[Value]:
    """Make a step of each call in a model. `context` holds the `training=` that an outer model called it with."""

    def visit(call: Call, sources: list[Value]) -> list[Value]:
        inner = unaltered_graph_of(call.operation)
        if inner is not None and _takes_as_given(inner, call):
            training = {key: value for key, value in call.arguments.kwargs.items() if key == "training"}
            return _inline(inner, sources, context | training)
        step = Step(call.operation, sources, call)
        step.kwargs = context if takes_training_argument(call.operation) else {}
        return [Value(step, port) for port in range(len(call.outputs))]

    return walk(model, inputs, visit)


def _takes_as_given(model: keras.Model, call: Call) -> bool:
    """Whether a nested model can be inlined. It cannot if it casts or reshapes its inputs, or takes a dict."""
    given = [(x.dtype, len(x.shape)) for x in call.input_tensors]
    wanted = [(x.dtype, len(x.shape)) for x in model.inputs]
    return given == wanted and not any(isinstance(argument, dict) for argument in call.arguments.args)
