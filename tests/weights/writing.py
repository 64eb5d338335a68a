"""Weight files in other libraries' layouts, written from {Caffe layer name: arrays}."""

import re

import h5py
import numpy as np
import safetensors.numpy

KERAS_1 = {1: ["W"], 2: ["W", "b"], 4: ["gamma", "beta", "running_mean", "running_std"]}
KERAS_2 = {1: ["kernel"], 2: ["kernel", "bias"], 4: ["gamma", "beta", "moving_mean", "moving_variance"]}
TORCH = ["weight", "bias", "running_mean", "running_var"]


def classic(path, weights, weightless=(), version="2.2.4", theano=False, nest=None):
    """Keras 2's layout, or with `version=None` Keras 1's. `nest` names a model that holds the backbone."""
    groups = {name: {} for name in weightless}
    for name, arrays in weights.items():
        for role, array in zip((KERAS_2 if version else KERAS_1)[len(arrays)], arrays, strict=True):
            key = f"{name}/{role}:0" if version else f"{name}_{role}" + ("" if theano else "_1:0")
            array = array[::-1, ::-1].transpose(3, 2, 0, 1) if theano and array.ndim == 4 else array
            groups.setdefault(nest if nest and re.match("res|bn|conv", name) else name, {})[key] = array
    with h5py.File(path, "w") as file:
        file.attrs["layer_names"] = np.array(list(groups), "S")
        if version:
            file.attrs.update(keras_version=version, backend="tensorflow")
        for name, tensors in groups.items():
            group = file.create_group(name)
            group.attrs["weight_names"] = np.array(list(tensors), "S") if tensors else np.zeros(0)
            group.update(tensors)
    return path


def renamed(weights, style):
    def new(name):
        is_norm = name.startswith("bn")
        if not (match := re.fullmatch(r"(?:res|bn)(\d)(.)_branch(1|2a|2b|2c)", name)):
            stems = {"torch": ("conv1", "bn1", "fc"), "hub": ("conv1_conv", "conv1_bn", "predictions")}
            stems["transformers"] = (
                *(f"resnet.embedder.embedder.{kind}" for kind in ("convolution", "normalization")),
                "classifier.1",
            )
            return stems.get(style, stems["hub"])[2 if name.startswith("fc") else is_norm]
        stage, block, unit = int(match[1]), ord(match[2]) - 97, ["1", "2a", "2b", "2c"].index(match[3])
        if style == "torch":
            part = f"{'bn' if is_norm else 'conv'}{unit}" if unit else f"downsample.{int(is_norm)}"
            return f"layer{stage - 1}.{block}.{part}"
        if style == "transformers":
            part = f"{f'layer.{unit - 1}' if unit else 'shortcut'}.{'normalization' if is_norm else 'convolution'}"
            return f"resnet.encoder.stages.{stage - 2}.layers.{block}.{part}"
        prefix = f"stack{stage - 2}_block{block}" if style == "hub" else f"conv{stage}_block{block + 1}"
        return f"{prefix}_{unit}_{'bn' if is_norm else 'conv'}"

    return {new(name): arrays for name, arrays in weights.items()}


def state_dict(weights, style="torch", prefix=""):
    return {
        f"{prefix}{name}.{role}": np.ascontiguousarray(array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T)
        for name, arrays in renamed(weights, style).items()
        for role, array in zip(TORCH, arrays, strict=False)
    }


def safe(path, tensors):
    safetensors.numpy.save_file(tensors, path)
    return path


def by_class(path, weights, named):
    """A `.weights.h5`, with the shortcut before a block's last conv as keras.applications and keras-hub have it."""
    seen = {}
    with h5py.File(path, "w") as file:
        for name, arrays in weights.items():
            kind = {4: "conv2d", 2: "dense", 1: "batch_normalization"}[arrays[0].ndim]
            number = seen[kind] = seen.get(kind, -1) + 1
            group = file.create_group(f"layers/{kind}{f'_{number}' if number else ''}/vars")
            group.update({str(index): array for index, array in enumerate(arrays)})
            if named:
                group.attrs["name"] = name
    return path


def shortcut_first(weights):
    return dict(sorted(weights.items(), key=lambda item: _position(item[0])))


def _position(name):
    match = re.fullmatch(r"(?:res|bn)(..)_branch(.+)", name)
    return (match[1], {"2a": 0, "2b": 1, "1": 2, "2c": 3}[match[2]]) if match else ("9" if "fc" in name else "0", 0)
