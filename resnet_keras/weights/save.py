"""Writing our h5: the classic layout, which Keras loads by name, plus what it takes to rebuild the model."""

import json
from dataclasses import asdict

import h5py
import keras
import numpy as np

from resnet_keras.graph.ending import ending_of
from resnet_keras.graph.front import front_of
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.network.facts import IRREGULAR, OUR_WRITER, Facts
from resnet_keras.network.layer_names import block_counts, name_of
from resnet_keras.network.plain_layers import NotPlainError
from resnet_keras.utils.files import PathLike, atomic
from resnet_keras.weights.formats.classic_h5 import FORMAT_VERSION


def save_weights(model: keras.Model, path: PathLike) -> None:
    """Write every weight of a model, heads included, to an h5 file that appears whole or not at all.

    Args:
        model: any model that holds one ResNet, or several with a prefix each.
        path: where to write. A file that is there already is replaced.

    Example:
        >>> rk.save_weights(rk.ResNet18(classes=["cat", "dog"]), "pets.h5")
        >>> rk.resnet(weights="pets.h5").output.shape
        (None, 2)
    """
    if str(path).endswith((".keras", ".weights.h5")):
        raise ValueError(f"Keras expects another layout in a file named {path}: use a plain .h5 name, or model.save")
    save_with_facts(model, path, Facts())


def save_with_facts(model: keras.Model, path: PathLike, facts: Facts) -> None:
    """`save_weights`, which also records facts that the model's graph does not show."""
    graph = ModelGraph(model)
    if len(graph.prefixes) > 1:
        parts = {prefix: _description(ModelGraph(model, prefix), facts) for prefix in graph.prefixes}
        description = {"parts": json.dumps(parts)}
    else:
        description = _description(graph, facts)
    weights_by_layer = _weights_by_layer(graph)
    with atomic(path) as scratch, h5py.File(scratch, "w") as file:
        file.attrs.update(backend="tensorflow", keras_version=keras.__version__, resnet_keras_format=FORMAT_VERSION)
        file.attrs.update(description, layer_names=list(weights_by_layer))
        for name, weights in weights_by_layer.items():
            _write_layer(file.create_group(name), name, weights)


def _weights_by_layer(graph: ModelGraph) -> dict[str, list[keras.Variable]]:
    """Each layer's weights, with a ResNet v1 under Caffe's names whichever library built it."""
    counts, renames = block_counts(graph.positions), graph.naming != "caffe" and not graph.is_preactivation
    by_layer = {}
    for node, layer in graph.layers.items():
        position = graph.position(node)
        name = name_of(position, count=counts[position.stage]) if position and renames else node.name
        if layer.weights:
            by_layer[name] = layer.weights
    saved = {id(weight) for weights in by_layer.values() for weight in weights}
    if lost := [weight.path for weight in graph.model.weights if id(weight) not in saved]:
        raise ValueError(f"{lost[0]} cannot be saved by name: every weight must be in a layer with a name of its own")
    return by_layer


def _write_layer(group: h5py.Group, layer_name: str, weights: list[keras.Variable]) -> None:
    names = [weight.name for weight in weights]
    if len(set(names)) < len(names):  # A custom layer may hold several kernels.
        names = [f"{name}_{index}" for index, name in enumerate(names)]
    paths = [f"{layer_name}/{name}:0" for name in names]
    group.attrs["weight_names"] = paths
    for path, weight in zip(paths, weights, strict=True):
        value = weight.numpy()
        group[path] = value.astype(np.float32) if weight.dtype == "bfloat16" else value  # HDF5 has no bfloat16.


def _description(graph: ModelGraph, facts: Facts) -> dict[str, str]:
    """What the file says of one ResNet."""
    graph.require_one_resnet()
    traits, pixels, front, foreign = graph.traits(), graph.fed_pixels(), front_of(graph), graph.foreign_layer()
    try:
        ending = ending_of(graph)
    except NotPlainError:
        ending = None
    top = (ending.last_dense.name, str(ending.activation)) if ending else None
    roi_pool = graph.of_kind("RoiPoolingConv")
    network = Facts(
        writer=OUR_WRITER,
        traits=traits,
        top=top,
        top_layers=ending.layers if ending else None,
        before_preprocessing=front.before or None,
        after_preprocessing=front.after or None,
        front_obstacle=front.obstacle,
        foreign_layer=foreign.description if foreign else None,
        sampling=roi_pool.config.get("sampling") if roi_pool else None,
        channels=graph.card.facts.channels if graph.card else None,
        output_stride=graph.output_stride() or IRREGULAR,
        given=graph.preprocessing.given if graph.preprocessing and front.has_one_colour_step else None,
        has_preprocessing=bool(front.colour_steps),
        input_size=graph.input_size(),
    )
    return {
        "variant": " or ".join(traits.variants()),
        "preprocessing": json.dumps(asdict(pixels) if pixels else None),
        "labels": json.dumps({top[0]: graph.labels()} if top else {}),
        "network": json.dumps(network.updated(facts).to_json()),
    }
