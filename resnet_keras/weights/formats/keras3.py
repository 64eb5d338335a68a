"""`.weights.h5`, where groups are named by class and position, and the `.keras` archive around one."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from typing import Any

import h5py

from resnet_keras.network.facts import Facts
from resnet_keras.weights.formats.contents import Contents, check_archive, parse_json, within_limit
from resnet_keras.weights.formats.hdf5 import EntryOpener, open_file, text
from resnet_keras.weights.formats.keras_config import nodes_in, outputs_in, sublayers
from resnet_keras.weights.formats.unnamed import name_by_position

_NOT_LAYERS = {"vars", "optimizer", "metrics", "_metrics", "_compile_metrics", "_loss_tracker"}


def read_archive(archive: zipfile.ZipFile) -> Contents:
    check_archive(archive)
    within_limit(archive.getinfo("config.json").file_size, "bytes of JSON")
    config = parse_json(archive.read("config.json"))
    nodes = nodes_in(config)
    contents = read(open_file(io.BytesIO(archive.read("model.weights.h5"))), dict(_names_by_path(config)))
    contents.container, contents.nodes, contents.outputs = "Keras model (.keras)", nodes, outputs_in(config)
    if "metadata.json" in archive.namelist():
        within_limit(archive.getinfo("metadata.json").file_size, "bytes of JSON")
        contents.keras_version = str(parse_json(archive.read("metadata.json")).get("keras_version", ""))
    return contents


def read(file: h5py.File, names: dict[str, str] | None = None) -> Contents:
    opener, contents = EntryOpener(), Contents("Keras weights (.weights.h5)")
    unnamed, paths = Contents(""), []

    def visit(group: h5py.Group, path: str, wrapper: str | None) -> None:
        within_limit(path.count("/") // 2, "levels of nesting")
        within_limit(len(group), "entries")
        keys, name = sorted(group, key=_natural), wrapper
        if "vars" in keys:
            variables = opener.child(group, "vars")
            name = name or (names or {}).get(path) or text(variables.attrs.get("name", ""))
            stored = sorted(variables, key=_natural)
            tensors = [opener.tensor(variables, key) for key in stored if key.isdigit()]
            (contents if name else unnamed).add(name or path, tensors)
            paths.append(path)
            if "note" in stored:
                note = opener.tensor(variables, "note")
                within_limit(note.shape[0], "bytes of JSON")
                contents.notes[name or path] = Facts.from_json(parse_json(note.read().tobytes()))
                contents.record(contents.notes[name or path])
        for key in keys:
            if key not in _NOT_LAYERS and isinstance(child := opener.child(group, key), h5py.Group):
                visit(child, f"{path}/{key}", name if key == "layer" else None)  # TimeDistributed's layer

    visit(file, "", None)
    # Each group is named for its layer's class, in its model's folder.
    groups = [path.rpartition("/")[::2] for path in paths]
    contents.names += [group for _, group in groups]
    resnet, _ = max(Counter(folder for folder, _ in groups).items(), key=lambda item: item[1], default=("", 0))
    contents.outer_names = [group for folder, group in groups if folder != resnet]
    if not contents.layers:
        name_by_position(unnamed, contents)
    return contents


def _natural(key: str) -> tuple[str, int]:
    """Sorts conv2d_2 before conv2d_10."""
    stem = key.rstrip("0123456789")
    return stem.rstrip("_"), int(key[len(stem) :] or 0)


def _names_by_path(model: dict[str, Any], path: str = "") -> Iterator[tuple[str, str]]:
    """The group in which Keras stores each layer of a config."""
    seen: Counter[str] = Counter()
    for entry in sublayers(model):
        if entry.get("module", "").startswith("keras.src.ops"):
            continue
        kind = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", entry["class_name"]).lower()
        group = f"{path}/layers/{kind}" + (f"_{seen[kind]}" if seen[kind] else "")
        seen[kind] += 1
        yield group, entry["config"].get("name", "")
        yield from _names_by_path(entry, group)
