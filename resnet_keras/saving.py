"""Writing our h5: the classic layout, which Keras loads by name, plus what it takes to rebuild the model."""

import json
from dataclasses import asdict

import h5py
import keras
import numpy as np

from resnet_keras.checkpoints.classic_h5 import FORMAT_VERSION
from resnet_keras.files import PathLike, atomic
from resnet_keras.layers import Card
from resnet_keras.naming import block_counts, name_of
from resnet_keras.survey import Survey


def save_weights(model: keras.Model, path: PathLike) -> None:
    """Write every weight of a model that holds a ResNet, heads included. The file appears whole or not at all."""
    if str(path).endswith((".keras", ".weights.h5")):
        raise ValueError(f"Keras expects another layout in a file named {path}: use a plain .h5 name, or model.save")
    survey = Survey(model)
    survey.require_one_resnet()
    counts = block_counts(survey.places)
    renamed = {node: name_of(place, count=counts[place.stage]) for place, node in survey.places.items()}
    names = renamed if survey.naming != "caffe" else {}
    layers = {names.get(node, node.name): layer.weights for node, layer in survey.layers.items() if layer.weights}
    saved = {id(weight) for weights in layers.values() for weight in weights}
    if lost := [weight.path for weight in model.weights if id(weight) not in saved]:
        raise ValueError(f"{lost[0]} cannot be saved by name: every weight must be in a layer with a name of its own")

    with atomic(path) as scratch, h5py.File(scratch, "w") as file:
        file.attrs.update(_attributes(survey), layer_names=list(layers))
        for name, weights in layers.items():
            group = file.create_group(name)
            unique = len({weight.name for weight in weights}) == len(weights)
            paths = [f"{name}/{weight.name}{'' if unique else f'_{i}'}:0" for i, weight in enumerate(weights)]
            group.attrs["weight_names"] = paths
            for weight_path, weight in zip(paths, weights, strict=True):
                value = weight.numpy()
                group[weight_path] = value.astype(np.float32) if weight.dtype == "bfloat16" else value


def _attributes(survey: Survey) -> dict[str, object]:
    traits, pixels, top = survey.traits(), survey.fed_pixels(), survey.top()
    card, roi_pool = survey.first(Card), survey.of_kind("RoiPoolingConv")
    network = {
        "writer": "resnet_keras",
        "traits": asdict(traits),
        "top": top,
        "sampling": roi_pool and roi_pool.config.get("sampling"),
        "channels": card and card.note.get("channels"),
        "output_stride": survey.output_stride() or "other",
        "has_preprocessing": bool(survey.steps_before()),
        "input_size": survey.input_size(),
    }
    return {
        "backend": "tensorflow",
        "keras_version": keras.__version__,
        "resnet_keras_format": FORMAT_VERSION,
        "variant": " or ".join(traits.variants()),
        "preprocessing": json.dumps(pixels and asdict(pixels)),
        "labels": json.dumps({top[0]: survey.labels()} if top else {}),
        "network": json.dumps(network),
    }
