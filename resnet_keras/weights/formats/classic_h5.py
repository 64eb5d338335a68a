"""The h5 layout with a group per layer name: Keras 1 and 2, whole-model .h5, and our own files."""

import itertools
import re
from collections.abc import Mapping

import h5py

from resnet_keras.network.facts import Facts
from resnet_keras.network.layer_names import is_in_any_resnet
from resnet_keras.network.prefixes import with_prefix
from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.formats.contents import Contents, StoredTensor, parse_json, within_limit
from resnet_keras.weights.formats.hdf5 import EntryOpener, text
from resnet_keras.weights.formats.keras_config import nodes_in, outputs_in

FORMAT_VERSION = 3
_KERAS_1_SUFFIX = re.compile(r"_(W|b|gamma|beta|running_mean|running_std)(_\d+)?(:0)?$")


def holds(file: h5py.File) -> bool:
    """Whether an HDF5 file has this layout."""
    return "layer_names" in file.attrs or "layer_names0" in file.attrs or "model_weights" in list(file)


def read(file: h5py.File) -> Contents:
    opener = EntryOpener()
    whole = "model_weights" in list(file)
    root = opener.child(file, "model_weights") if whole else file
    version = text(root.attrs.get("keras_version", file.attrs.get("keras_version", "1")))
    contents = Contents(f"Keras {version} {'model' if whole else 'weights'} (h5)", keras_version=version)
    contents.lists_in_order = True
    if "model_config" in file.attrs:
        config = parse_json(file.attrs["model_config"])
        contents.nodes, contents.outputs = nodes_in(config), outputs_in(config)
    models = {node.name for node in contents.nodes if node.kind in ("Functional", "Model", "Sequential")}

    named_by_tensorflow = False
    for name in _names(root, "layer_names"):
        group = opener.child(root, name)
        owners: dict[str, list[StoredTensor]] = {}
        for path in _names(group, "weight_names"):
            owners.setdefault(_owner(path), []).append(opener.tensor(group, path))
            named_by_tensorflow |= path.endswith(":0")
        if (len(owners) < 2 and name not in models) or is_in_any_resnet(name):
            contents.add(name, [tensor for tensors in owners.values() for tensor in tensors])
            continue
        for owner, tensors in owners.items():  # a nested model, whose weightless layers are not listed
            contents.add(owner, tensors)
            if is_in_any_resnet(owner):
                contents.is_nested = True

    backend = text(root.attrs.get("backend", ""))
    # Keras 1 did not record its backend, but only TensorFlow ended the names of weights in ":0".
    is_from_theano = backend == "theano" or (version[0] == "1" and not named_by_tensorflow)
    _fix_kernels(contents, flip=is_from_theano)
    if "resnet_keras_format" in file.attrs:
        _read_own_facts(file, contents)
    return contents


def _names(group: h5py.Group, attribute: str) -> list[str]:
    """A list of names, which Keras splits over numbered attributes when it is long."""
    numbered = itertools.takewhile(group.attrs.__contains__, (f"{attribute}{n}" for n in itertools.count()))
    keys = [attribute] if attribute in group.attrs else numbered
    names = [text(name) for key in keys for name in group.attrs[key]]
    within_limit(len(names), "entries")
    return names


def _owner(path: str) -> str:
    """The layer that a weight's path names."""
    *scopes, weight = path.split("/")
    if not scopes:
        return _KERAS_1_SUFFIX.sub("", weight) if _KERAS_1_SUFFIX.search(weight) else ""
    unnumbered = re.sub(r"_\d+$", "", scopes[-1])  # TensorFlow 1 numbers the scopes of a second model
    return unnumbered if is_in_any_resnet(unnumbered) else scopes[-1]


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
    contents.has_converted_kernels = flip or channels_first


def _read_own_facts(file: h5py.File, contents: Contents) -> None:
    version = int(file.attrs["resnet_keras_format"])
    if version > FORMAT_VERSION:
        raise WeightsError(f"it has format version {version}, and this release reads up to {FORMAT_VERSION}: upgrade")
    contents.container = f"resnet_keras weights (h5, format {version})"
    if "parts" in file.attrs:
        parts = parse_json(file.attrs["parts"])
        contents.notes = {with_prefix("card", prefix): _facts_in(parts[prefix]) for prefix in parts}
    else:
        contents.record(_facts_in(file.attrs))


def _facts_in(attributes: Mapping[str, str]) -> Facts:
    stored = parse_json(attributes["network"])
    stored |= {"pixels": parse_json(attributes["preprocessing"]), "labels": parse_json(attributes["labels"])}
    return Facts.from_json(stored)
