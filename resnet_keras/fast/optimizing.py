"""A quicker model to train."""

import keras

from resnet_keras.fast.rewrite import POLICIES, rewrite
from resnet_keras.graph.walk import graph_of
from resnet_keras.network.base import Tensor
from resnet_keras.utils.errors import one_of
from resnet_keras.utils.hardware import warn_if_slow


def optimize(model: keras.Model, precision: str = "float32") -> keras.Model:
    """The same function on the same layers, with less work.

    Training the result trains `model`. Saved in any way, alone or inside another model, it is stored as the plain
    network with its own optimiser.

    Args:
        model: a functional or sequential model. Set what is trainable in it first.
        precision: "float32", or "bfloat16" or "float16" for mixed precision. The convs and what lies between them then
            use it, while variables, heads and outputs stay float32.

    Example:
        >>> model = rk.ResNet18(classes=2, trainable=(5,))
        >>> fast = rk.optimize(model)
        >>> fast.get_layer("fc2") is model.get_layer("fc2")
        True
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
    graph = graph_of(twin)

    def call(inputs: Tensor, training: bool | None = None, mask: Tensor | None = None) -> Tensor:
        if graph_of(twin) is not graph:  # `Sequential.add` and `pop` build a new graph.
            raise ValueError(f"the layers of {name} have changed since rk.optimize: call rk.optimize again")
        return rewritten(inputs, training=training)

    twin.call = call
    if precision != "float32":
        twin.dtype_policy = POLICIES[precision]  # Under float16, `compile` then scales the loss.
        twin.autocast = False
    return twin
