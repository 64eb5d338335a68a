"""The h5 layout with a group per layer name: Keras 1 and 2, whole-model .h5, and our own files."""

import itertools
import re

import h5py

from resnet_keras.checkpoints.contents import Contents, Tensor, parse_json, within_limit
from resnet_keras.checkpoints.hdf5 import Walker, text
from resnet_keras.checkpoints.keras_config import nodes_in, outputs_in
from resnet_keras.errors import WeightsError
from resnet_keras.naming import NAMINGS, place_of

FORMAT_VERSION = 2
_KERAS_1_SUFFIX = re.compile(r"_(W|b|gamma|beta|running_mean|running_std)(_\d+)?(:0)?$")


def holds(file: h5py.File) -> bool:
    return "layer_names" in file.attrs or "layer_names0" in file.attrs or "model_weights" in list(file)


def read(file: h5py.File) -> Contents:
    walker = Walker()
    whole = "model_weights" in list(file)
    root = walker.child(file, "model_weights") if whole else file
    version = text(root.attrs.get("keras_version", file.attrs.get("keras_version", "1")))
    contents = Contents(f"Keras {version} {'model' if whole else 'weights'} (h5)", notes={"keras_version": version})

    named_by_tensorflow = False
    for name in _names(root, "layer_names"):
        group = walker.child(root, name)
        owners: dict[str, list[Tensor]] = {}
        for path in _names(group, "weight_names"):
            owners.setdefault(_owner(path), []).append(walker.tensor(group, path))
            named_by_tensorflow |= path.endswith(":0")
        if len(owners) < 2 or _is_backbone(name):
            contents.add(name, [tensor for tensors in owners.values() for tensor in tensors])
            continue
        for owner, tensors in owners.items():  # a nested model, whose weightless layers are not listed
            contents.add(owner, tensors)
            if _is_backbone(owner):
                contents.notes["nested"] = True

    backend = text(root.attrs.get("backend", ""))
    _fix_kernels(contents, flip=backend == "theano" or (version[0] == "1" and not named_by_tensorflow))
    if "model_config" in file.attrs:
        config = parse_json(file.attrs["model_config"])
        contents.nodes, contents.outputs = nodes_in(config), outputs_in(config)
    if "resnet_keras_format" in file.attrs:
        _read_own_notes(file, contents)
    return contents


def _names(group: h5py.Group, attribute: str) -> list[str]:
    """A list of names, which Keras splits over numbered attributes when it is long."""
    numbered = itertools.takewhile(group.attrs.__contains__, (f"{attribute}{n}" for n in itertools.count()))
    keys = [attribute] if attribute in group.attrs else numbered
    names = [text(name) for key in keys for name in group.attrs[key]]
    within_limit(len(names), "entries")
    return names


def _is_backbone(name: str) -> bool:
    return any(place_of(name, naming) for naming in NAMINGS)


def _owner(path: str) -> str:
    """The layer that a weight's path names."""
    *scopes, weight = path.split("/")
    if not scopes:
        return _KERAS_1_SUFFIX.sub("", weight) if _KERAS_1_SUFFIX.search(weight) else ""
    unnumbered = re.sub(r"_\d+$", "", scopes[-1])  # TensorFlow 1 numbers the scopes of a second model
    return unnumbered if _is_backbone(unnumbered) else scopes[-1]


def _fix_kernels(contents: Contents, flip: bool) -> None:
    """Theano convolves where TensorFlow correlates, and Keras 1 could store (out, in, rows, cols)."""
    kernels = [tensors for tensors in contents.layers.values() if len(tensors[0].shape) == 4]
    channels_first = any(tensors[0].shape[2:] == (7, 7) != tensors[0].shape[:2] for tensors in kernels)
    for tensors in kernels:
        if channels_first:
            tensors[0] = tensors[0].transposed(2, 3, 1, 0)
        if flip:
            tensors[0] = tensors[0].flipped()
    if flip:
        contents.container += ", Theano kernels"
    contents.notes["kernels_converted"] = flip or channels_first


def _read_own_notes(file: h5py.File, contents: Contents) -> None:
    version = int(file.attrs["resnet_keras_format"])
    if version > FORMAT_VERSION:
        raise WeightsError(f"it has format version {version}, and this release reads up to {FORMAT_VERSION}: upgrade")
    contents.container = f"resnet_keras weights (h5, format {version})"
    contents.notes |= parse_json(file.attrs["network"])
    contents.notes["pixels"] = parse_json(file.attrs["preprocessing"])
    contents.notes["labels"] = parse_json(file.attrs["labels"])
