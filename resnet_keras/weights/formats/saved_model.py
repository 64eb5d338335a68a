"""The SavedModel folders of tf.keras. Only the JSON of its layers and its arrays are read, and its graph is not."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.formats.contents import Contents, StoredTensor, within_limit
from resnet_keras.weights.formats.keras_config import nodes_in, outputs_in

INDEX = Path("variables", "variables.index")  # It has a checksum of each array, so it stands for the folder.
_ORDER = ("kernel", "bias", "gamma", "beta", "moving_mean", "moving_variance", "mean", "variance")
# The numbers of the fields in each record of keras_metadata.pb.
_PATH, _KIND, _JSON = 3, 4, 5


def read(folder: Path) -> Contents:
    records = list(_records(folder / "keras_metadata.pb"))
    root = next(description for path, _, description in records if path == "root")
    model = root if "config" in root else root.get("model_config", {})
    version = str(root.get("keras_version", "2"))
    contents = Contents(f"Keras {version} model (SavedModel)", keras_version=version)
    if model.get("config"):
        contents.nodes, contents.outputs = nodes_in(model), outputs_in(model)

    checkpoint = _Checkpoint(folder / INDEX)
    for path, kind, description in records:
        if kind == "_tf_keras_layer":
            contents.add(description["name"], checkpoint.variables_at(path))
    return contents


def _records(path: Path) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The path, kind and description of each object. Keras 3 lacks their schema, so fields are read by number."""
    if not path.is_file():
        raise WeightsError(
            f"it is a SavedModel without {path.name}, so it does not describe its layers. "
            "Open it where it was trained, and save it as .h5 or .keras"
        )
    within_limit(path.stat().st_size, "bytes of JSON")
    records = _fields(path.read_bytes())
    within_limit(len(records), "entries")
    for record in records:
        fields = {field.field_number: field.data for field in _fields(record.data)}
        yield fields[_PATH].decode(), fields[_KIND].decode(), json.loads(fields[_JSON], object_hook=_without_tuples)


def _fields(data: bytes) -> list[Any]:
    from google.protobuf import empty_pb2, unknown_fields

    return list(unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data)))


def _without_tuples(value: dict[str, Any]) -> Any:
    return value["items"] if value.get("class_name") == "__tuple__" else value


class _Checkpoint:
    """The arrays, and the tree of objects that own them."""

    def __init__(self, index: Path) -> None:
        try:
            import tensorflow as tf
            from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph
        except ImportError as error:
            raise WeightsError("it is a SavedModel, whose arrays only TensorFlow reads: install it") from error
        self._reader = tf.train.load_checkpoint(str(index.with_suffix("")))
        self._shapes = self._reader.get_variable_to_shape_map()
        self._objects = TrackableObjectGraph.FromString(self._reader.get_tensor("_CHECKPOINTABLE_OBJECT_GRAPH")).nodes
        self._children = functools.cache(self._children_of)

    def variables_at(self, path: str) -> list[StoredTensor]:
        """Those of the object at a path such as "root.layer_with_weights-0", in Keras's order."""
        number: int | None = 0
        for name in path.split(".")[1:]:
            if (number := self._children(number).get(name)) is None:  # It owns no variable, so it was not stored.
                return []
        keys = {
            name: value.checkpoint_key
            for name, child in self._children(number).items()
            for value in self._objects[child].attributes
            if value.name == "VARIABLE_VALUE"
        }
        return [self._tensor(keys[name]) for name in dict.fromkeys((*_ORDER, *keys)) if name in keys]

    def _children_of(self, number: int) -> dict[str, int]:
        return {child.local_name: child.node_id for child in self._objects[number].children}

    def _tensor(self, key: str) -> StoredTensor:
        return StoredTensor(tuple(self._shapes[key]), functools.partial(self._reader.get_tensor, key))
