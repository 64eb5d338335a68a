"""Converting to ONNX."""

from typing import Any

import numpy as np

from resnet_keras.fast.frozen import Servable
from resnet_keras.network.base import Tensor
from resnet_keras.utils.errors import optional_import

_OPSET = 17


def convert(servable: Servable, metadata: dict[str, str]) -> bytes:
    """A serialised ONNX model. It uses up `servable`.

    tf2onnx copies the whole graph in each of its many passes. So it gets the kernels as extra inputs, and their values
    are put into its result.
    """
    import tensorflow as tf

    converter = optional_import("tf2onnx.convert", "onnx")
    by_name = {f"kernel_{index}": kernel for index, kernel in enumerate(servable.kernels())}
    count = len(servable.inputs)

    def run(*inputs: Tensor) -> dict[str, Tensor]:
        servable.replace_kernels(inputs[count:])
        return servable.function(*inputs[:count])

    signature = servable.inputs + [tf.TensorSpec(k.shape, k.dtype, name) for name, k in by_name.items()]
    model, _ = converter.from_function(tf.function(run, signature, autograph=False), signature, opset=_OPSET)
    _fill_in(model.graph, by_name)
    # tf2onnx sorts the outputs by name.
    model.graph.output.sort(key=lambda output: servable.outputs.index(output.name))
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=value)
    return model.SerializeToString()


def _fill_in(graph: Any, kernels: dict[str, np.ndarray]) -> None:
    """Turn the graph's inputs of these names into constants, already transposed to the layout that ONNX wants."""
    from_array = optional_import("onnx.numpy_helper", "onnx").from_array
    for entry in [entry for entry in graph.input if entry.name in kernels]:
        graph.input.remove(entry)
    for node in [node for node in graph.node if node.op_type == "Transpose" and node.input[0] in kernels]:
        (order,) = node.attribute
        kernels[node.output[0]] = kernels[node.input[0]].transpose(order.ints)
        graph.node.remove(node)
    used = {name for node in graph.node for name in node.input}
    graph.initializer.extend(from_array(kernel, name) for name, kernel in kernels.items() if name in used)
