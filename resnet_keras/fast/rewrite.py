"""Running the passes over a model, and building the result."""

from typing import Any

import keras
from keras import layers

from resnet_keras.fast.folded import Fold, FoldedConv, FrozenConv
from resnet_keras.fast.passes import fold_norms, is_relu, move_strides
from resnet_keras.fast.roi_head import ConvThenPool, MeanOverPositions, Winograd, rewrite_roi_heads
from resnet_keras.fast.steps import Step, StepGraph
from resnet_keras.graph.input_steps import refuse_leftover_steps
from resnet_keras.graph.walk import unaltered_graph_of
from resnet_keras.network.base import Tensor
from resnet_keras.network.roi import MergeRois, RoiPoolingConv

POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}
# Weightless layers that lose nothing in lower precision.
_SAFE_IN_ANY_PRECISION = (
    layers.Add,
    layers.MaxPooling2D,
    layers.UpSampling2D,
    layers.ZeroPadding2D,
    MergeRois,
    RoiPoolingConv,
)


def rewrite(
    model: keras.Model, precision: str, *, frozen: bool = False, constants: bool = True, roi_heads: bool = False
) -> keras.Model:
    """A new model that gives the same numbers with less work. One without a graph is returned as it is.

    Args:
        model: the original, which is not changed.
        precision: a key of `POLICIES`.
        frozen: whether the result is for inference only, so that its convs can hold copies of the weights.
        constants: whether those copies become constants of the compiled graph. See `FrozenConv`.
        roi_heads: whether to rewrite keras-frcnn's RoI head too, which pays only on a CPU.
    """
    if not isinstance(model, keras.Model):
        raise TypeError(f"expected a keras.Model, not {type(model).__name__}")
    if (functional := unaltered_graph_of(model)) is None:
        if precision != "float32":
            raise ValueError(f"{model.name} is not a built functional model: pass the ResNet inside it instead")
        return model
    refuse_leftover_steps(model)
    graph, policy = StepGraph(functional), POLICIES[precision]
    fold_norms(graph, training=not frozen)
    move_strides(graph)
    if roi_heads:
        rewrite_roi_heads(graph, policy)

    operation_named: dict[str, object] = {}

    def run(step: Step, tensors: list[Tensor]) -> list[Tensor]:
        operation = step.operation
        if isinstance(operation, Fold):
            conv = FrozenConv(operation, policy, constants) if frozen else FoldedConv(operation, policy)
            return step.run(conv, tensors)
        if isinstance(operation, ConvThenPool | MeanOverPositions | Winograd):
            return step.run(operation, tensors)
        if _is_safe_in_any_precision(operation):
            dtype = policy if any(x.dtype == precision for x in tensors) else "float32"
            copy = type(operation).from_config(operation.get_config() | {"dtype": dtype, "name": None})
            return step.run(copy, tensors)

        # Any other layer runs as it is, on inputs of the dtypes that it had in the original.
        dtypes = [x.dtype for x in step.call.input_tensors]
        tensors = [
            x if x.dtype == dtype else keras.ops.cast(x, dtype) for x, dtype in zip(tensors, dtypes, strict=True)
        ]
        name_is_taken = operation_named.setdefault(operation.name, operation) is not operation
        return _Borrowed(step)(tensors) if frozen or name_is_taken else step.run(operation, tensors)

    return graph.build(run, f"{model.name}_optimized")


def _is_safe_in_any_precision(operation: Any) -> bool:
    return (type(operation) in _SAFE_IN_ANY_PRECISION or is_relu(operation)) and operation.activity_regularizer is None


class _Borrowed(keras.layers.Layer):
    """Runs one of the original's layers without entering it into the new graph.

    Two nested models may each have a layer of one name, which a flat model cannot. And a layer remembers every graph
    that it is in, so it would keep a frozen model's copy of the weights alive as long as the original lives.
    """

    def __init__(self, step: Step) -> None:
        super().__init__(autocast=False)
        self.operation, self.built = step.operation, True
        self._run, self._outputs = step.run, lambda: [(x.shape, x.dtype) for x in step.call.outputs]

    def call(self, tensors: Tensor) -> list[Tensor]:
        return self._run(self.operation, keras.tree.flatten(tensors))

    def compute_output_spec(self, tensors: Tensor) -> list[Tensor]:
        return [keras.KerasTensor(shape, dtype) for shape, dtype in self._outputs()]
