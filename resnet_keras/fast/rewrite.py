"""Running the passes over a model, and building the result."""

import keras
from keras import layers

from resnet_keras.devices import warn_if_slow
from resnet_keras.errors import one_of
from resnet_keras.fast.folded import Fold, FoldedConv, FrozenConv
from resnet_keras.fast.graph import Graph, Step
from resnet_keras.fast.passes import fold_norms, is_relu, move_strides
from resnet_keras.fast.roi_head import ConvThenPool, MeanOverPositions, Winograd, rewrite_roi_heads
from resnet_keras.input_steps import refuse_leftover_steps
from resnet_keras.layers import Tensor
from resnet_keras.roi import MergeRois, RoiPoolingConv
from resnet_keras.walking import functional_of

POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}
# Weightless layers that lose nothing in lower precision.
_CARRIERS = (layers.Add, layers.MaxPooling2D, layers.UpSampling2D, layers.ZeroPadding2D, MergeRois, RoiPoolingConv)


def optimize(model: keras.Model, precision: str = "float32") -> keras.Model:
    """The same function on the same layers, with less work.

    Training the result trains `model`. Saved in any way, alone or inside another model, it is stored as the plain
    network with its own optimiser. "bfloat16" and "float16" are mixed precision: the convs and what lies between
    them use it; variables, heads and outputs stay float32.
    """
    warn_if_slow(one_of("precision", precision, POLICIES))
    rewritten = rewrite(model, precision)
    if rewritten is model:
        return model

    # Keras stores a model under the name of its class, so a subclass would show in every file. This is therefore a
    # second plain model on the original's layers, and only its `call` goes through the rewritten graph.
    name = rewritten.name
    if isinstance(model, keras.Sequential):
        twin = keras.Sequential([model.inputs[0], *model.layers], name=name)
    else:
        twin = keras.Model(model.input, model.output, name=name)

    def call(inputs: Tensor, training: bool | None = None, mask: Tensor | None = None) -> Tensor:
        return rewritten(inputs, training=training)

    twin.call = call
    if precision != "float32":
        twin.dtype_policy = POLICIES[precision]  # Under float16, `compile` then scales the loss.
        twin.autocast = False
    return twin


def rewrite(
    model: keras.Model, precision: str, *, frozen: bool = False, constants: bool = True, roi_heads: bool = False
) -> keras.Model:
    """With `frozen`, the result is for inference only, and its convs hold copies of the weights."""
    if not isinstance(model, keras.Model):
        raise TypeError(f"expected a keras.Model, not {type(model).__name__}")
    if (functional := functional_of(model)) is None:
        if precision != "float32":
            raise ValueError(f"{model.name} is not a built functional model: pass the ResNet inside it instead")
        return model
    refuse_leftover_steps(model)
    graph, policy = Graph(functional), POLICIES[precision]
    fold_norms(graph, training=not frozen)
    move_strides(graph)
    if roi_heads:
        rewrite_roi_heads(graph, policy)

    names: dict[str, object] = {}

    def run(step: Step, tensors: list[Tensor]) -> list[Tensor]:
        operation = step.operation
        if isinstance(operation, Fold):
            operation = FrozenConv(operation, policy, constants) if frozen else FoldedConv(operation, policy)
        elif (type(operation) in _CARRIERS or is_relu(operation)) and operation.activity_regularizer is None:
            dtype = policy if any(x.dtype == precision for x in tensors) else "float32"
            operation = type(operation).from_config(operation.get_config() | {"dtype": dtype, "name": None})
        elif not isinstance(operation, ConvThenPool | MeanOverPositions | Winograd):
            dtypes = [x.dtype for x in step.node.input_tensors]
            tensors = [x if x.dtype == old else keras.ops.cast(x, old) for x, old in zip(tensors, dtypes, strict=True)]
            if frozen or names.setdefault(operation.name, operation) is not operation:
                return _Borrowed(step)(tensors)
        return step.run(operation, tensors)

    return graph.build(run, f"{model.name}_optimized")


class _Borrowed(keras.layers.Layer):
    """Runs one of the original's layers without entering it into the new graph.

    There its name might clash with another's, and it would keep the frozen weights alive as long as the original.
    """

    def __init__(self, step: Step) -> None:
        super().__init__(autocast=False)
        self.operation, self.built = step.operation, True
        self._run, self._outputs = step.run, lambda: [(x.shape, x.dtype) for x in step.node.outputs]

    def call(self, tensors: Tensor) -> list[Tensor]:
        return self._run(self.operation, keras.tree.flatten(tensors))

    def compute_output_spec(self, tensors: Tensor) -> list[Tensor]:
        return [keras.KerasTensor(shape, dtype) for shape, dtype in self._outputs()]
