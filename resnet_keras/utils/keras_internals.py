"""Every use of Keras's and TensorFlow's private API. `tests/test_keras_internals.py` tells which has changed."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras.layers import Layer

# Keras's record of one call of a layer. It has `operation`, `input_tensors`, `outputs` and `arguments`.
Call = Any


def all_layers(container: Layer) -> list[Layer]:
    """The layers inside a layer or model, at any depth."""
    return container._flatten_layers(include_self=False)


def child_layers(container: Layer) -> list[Layer]:
    """The layers directly inside a layer or model. Unlike `Sequential.layers`, these include the input layer."""
    return container._flatten_layers(include_self=False, recursive=False)


def graph_of_sequential(model: keras.Sequential) -> keras.Model | None:
    """The functional model that a sequential one runs, once it is built."""
    return model._functional


def has_functional_call(operation: keras.Operation) -> bool:
    """Whether an operation's class runs a functional graph, and has not overridden that."""
    return type(operation).call.__qualname__ == "Functional.call"


def calls_in_order(graph: keras.Model) -> Iterator[Call]:
    """The calls in a functional model, each after those whose outputs it reads."""
    for _, calls in sorted(graph._nodes_by_depth.items(), reverse=True):
        yield from (call for call in calls if call.operation and not call.is_input)


def repeat_call(call: Call, operation: Callable[..., Any], tensors: Sequence[Any], **overrides: Any) -> list[Any]:
    """Run `operation` with the arguments of `call`, but on other tensors. The outputs come as a flat list."""
    replacements = {id(old): new for old, new in zip(call.input_tensors, tensors, strict=True)}
    args, kwargs = call.arguments.fill_in(replacements)
    return keras.tree.flatten(operation(*args, **{**kwargs, **overrides}))


def producer_of(tensor: keras.KerasTensor) -> keras.Operation:
    """The layer or operation that gave a symbolic tensor."""
    return tensor._keras_history.operation


def operations_after(layer: Layer) -> list[keras.Operation]:
    """All that has been built on a layer's output, in whichever model."""
    found = [layer]
    for operation in found:
        readers = dict.fromkeys(call.operation for call in operation._outbound_nodes)
        found += [reader for reader in readers if reader not in found]
    return found[1:]


def takes_training_argument(operation: keras.Operation) -> bool:
    """Whether a layer behaves as `training=` tells it."""
    return getattr(operation, "_call_has_training_arg", False)


def set_value(variable: keras.Variable, value: np.ndarray) -> None:
    """Assign to a variable, even one that a `keras.StatelessScope` has not allocated yet.

    Such a variable starts at this value when the scope ends. That saves drawing random numbers only to replace them,
    which would take longer than reading the weights.
    """
    if variable._value is None:
        variable._initializer = lambda *_, **__: value
    else:
        variable.assign(value)


def place_in_optimizer(optimizer: keras.optimizers.Optimizer, variable: Any) -> int:
    """Which of the weights that an optimiser was built for this is. On several devices, it is one copy of a weight."""
    return optimizer._get_variable_index(variable)


def adam_moments(optimizer: keras.optimizers.Adam, place: int) -> tuple[keras.Variable, keras.Variable]:
    """The running means of a weight's gradient and of its square."""
    return optimizer._momentums[place], optimizer._velocities[place]


def is_choosing_whether_to_compile() -> bool:
    """Whether the caller runs as part of Keras's decision on `jit_compile="auto"`."""
    return any(frame.f_code.co_name == "_resolve_auto_jit_compile" for frame, _ in traceback.walk_stack(None))


def is_for_xla() -> bool:
    """Whether XLA will compile the operations that are being made now. On JAX it always does."""
    if keras.backend.backend() != "tensorflow":
        return True
    import tensorflow as tf
    from tensorflow.python.ops.control_flow_util import GraphOrParentsInXlaContext as is_compiled_by_xla

    return is_compiled_by_xla(tf.compat.v1.get_default_graph())


def safe_for_threads(graph: Callable[..., Any]) -> Callable[..., Any]:
    """A TensorFlow function that runs without the memory optimiser.

    That turns a large sum into a temporary variable, and two threads that run the graph at once fail on its name.
    """
    from tensorflow.python.eager import context

    config = context.context().config
    rewrites = config.graph_options.rewrite_options
    rewrites.memory_optimization = rewrites.NO_MEM_OPT
    options = context.FunctionCallOptions(config_proto=config)

    def run(*tensors: Any) -> Any:
        state = context.context()  # These options are the calling thread's own.
        before, state.function_call_options = state.function_call_options, options
        try:
            return graph(*tensors)
        finally:
            state.function_call_options = before

    return run


def is_tracing_plain_keras_step() -> bool:
    """Whether TensorFlow is tracing the step of `fit`, `evaluate` or `predict`, and XLA will not compile it."""
    import tensorflow as tf

    return getattr(tf.compat.v1.get_default_graph(), "name", "").startswith("one_step_on_data") and not is_for_xla()
