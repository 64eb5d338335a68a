"""The export of a classifier, a backbone or any other functional model."""

import math
from typing import Any

import keras
import numpy as np

from resnet_keras.exporting.plan import Plan, Runner
from resnet_keras.fast.frozen import FrozenModel
from resnet_keras.fast.programs import without_tf32
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.utils.keras_internals import all_layers
from resnet_keras.utils.resizing import input_shape

TOLERANCE = 1e-3  # of an output's largest value


def plan_for_network(model: keras.Model) -> Plan:
    frozen, graph = FrozenModel(model), ModelGraph(model)
    names = _output_names(frozen.model, graph)
    is_mixed = any(layer.compute_dtype in ("float16", "bfloat16") for layer in (model, *all_layers(model)))

    def find_fault(run: Runner) -> str | None:
        arrays = _trial_inputs(frozen.model)
        with without_tf32():
            outputs = run(*arrays)
            expected = model(keras.tree.pack_sequence_as(frozen.model.input, arrays), training=False)
        for name, tensor in zip(names, keras.tree.flatten(expected), strict=True):
            wanted = np.asarray(tensor, np.float32)
            limit = TOLERANCE * np.abs(wanted).max() * (50 if is_mixed else 1)
            if outputs[name].shape != wanted.shape or not np.abs(outputs[name] - wanted).max() <= limit:
                return f"its output {name} differs from the model's"
        return None

    def nest(outputs: dict[str, Any]) -> Any:
        return keras.tree.pack_sequence_as(frozen.model.output, [outputs[name] for name in names])

    metadata = {"classes": graph.labels(), "resize": _resize_rule(graph, frozen.model.inputs)}
    return Plan(frozen.servable(names), {key: value for key, value in metadata.items() if value}, find_fault, nest)


def _output_names(model: keras.Model, graph: ModelGraph) -> list[str]:
    """The keys of a dict of outputs, or the layers' names for a list. One alone is called for what it is."""
    if len(model.outputs) == 1 and not isinstance(model.output, dict):
        return ["scores" if graph.of_kind("Dense") else "features"]
    if isinstance(model.output, dict):
        names = ["_".join(map(str, path)) for path, _ in keras.tree.flatten_with_path(model.output)]
    else:
        names = list(model.output_names)
    taken = [x.name for x in model.inputs] + names
    return [name if taken.count(name) == 1 else f"{name}_{index}" for index, name in enumerate(names)]


def _resize_rule(graph: ModelGraph, inputs: list[keras.KerasTensor]) -> dict[str, Any] | None:
    """How `classify` brings a photo to the model's input, which the file leaves to its user."""
    pixels = graph.fed_pixels()
    if pixels is None or len(inputs) != 1 or len(inputs[0].shape) != 4:
        return None
    height, width, _ = input_shape(inputs[0].shape, pixels)
    scaling = "stretch the image to `cover`" if pixels.squash else "scale the image until it just covers `cover`"
    rule = {
        "rule": f"{scaling}, and cut `crop` from its centre; both are width, height",
        "cover": [math.floor(side / pixels.crop) for side in (width, height)],
        "crop": [width, height],
        "interpolation": pixels.interpolation,
    }
    return rule | ({"value_range": pixels.value_range} if pixels.value_range else {})


def _trial_inputs(model: keras.Model) -> list[np.ndarray]:
    """Pixels for an image; small positive numbers for anything else, such as features or RoIs."""
    random, arrays = np.random.default_rng(0), []
    for x in model.inputs:
        is_image = len(x.shape) == 4 and x.shape[-1] < 64
        shape = [1, *(size or (224 if is_image else 9) for size in x.shape[1:])]
        arrays.append(random.uniform(0, 255 if is_image else 5, shape).astype(x.dtype))
    return arrays
