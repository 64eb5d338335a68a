"""The three formats, and the check of what was written."""

import json
import zipfile
from pathlib import Path

import keras
import numpy as np

from resnet_keras.detection.detector import Detector
from resnet_keras.exporting import onnx
from resnet_keras.exporting.detectors import plan_for_detector
from resnet_keras.exporting.networks import plan_for_network
from resnet_keras.exporting.plan import Plan, Runner
from resnet_keras.fast import litert
from resnet_keras.utils.errors import optional_import
from resnet_keras.utils.files import PathLike, as_path, atomic
from resnet_keras.utils.keras_internals import all_layers

_METADATA = "metadata.json"


def export(model: keras.Model, path: PathLike) -> None:
    """Write a model for another runtime, with its class names and its resize rule.

    The file is kept only if it runs and gives the model's numbers.

    Args:
        model: a functional or sequential model, whose `Preprocessing` layer goes into the file too. Or a detector,
            whose file takes one `image` of any size, and gives `boxes`, `scores` and `labels`.
        path: ends in `.tflite` or `.onnx`. Any other name becomes a SavedModel folder.
    """
    suffix = Path(path).suffix.lower()
    if suffix in (".h5", ".hdf5", ".keras", ".pb", ".pt", ".pth", ".safetensors"):
        raise ValueError(f"export writes .tflite, .onnx or a SavedModel folder, not {suffix}")
    if keras.backend.backend() != "tensorflow":
        raise ValueError("export needs Keras's TensorFlow backend")
    if any(isinstance(layer, Detector) for layer in all_layers(model)):
        raise ValueError(f"{model.name} holds a detector, whose boxes are no part of its graph: export that by itself")
    write = {".tflite": _write_litert, ".onnx": _write_onnx}.get(suffix, _write_saved_model)
    if write is _write_saved_model and as_path(path).is_file():
        raise FileExistsError(f"{path} is a file, and a SavedModel is a folder: choose another name")
    with atomic(path) as scratch:
        plan = plan_for_detector(model) if isinstance(model, Detector) else plan_for_network(model)
        if fault := plan.find_fault(write(plan, scratch)):
            raise ValueError(f"{scratch.name} was not kept: {fault}")


def _write_litert(plan: Plan, path: Path) -> Runner:
    optional_import("ai_edge_litert", "litert")
    path.write_bytes(litert.convert(plan.servable))
    # LiteRT's own tools attach label files in the same way, as an archive after the model.
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(zipfile.ZipInfo(_METADATA), json.dumps(plan.metadata))
    run = litert.LiteRunner(path.read_bytes(), plan.servable)
    return lambda *arrays: dict(zip(plan.servable.outputs, run(*arrays), strict=True))


def _write_onnx(plan: Plan, path: Path) -> Runner:
    runtime, inputs, outputs = optional_import("onnxruntime", "onnx"), plan.servable.inputs, plan.servable.outputs
    path.write_bytes(onnx.convert(plan.servable, {key: json.dumps(value) for key, value in plan.metadata.items()}))
    session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def run(*arrays: np.ndarray) -> dict[str, np.ndarray]:
        feed = {x.name: array for x, array in zip(inputs, arrays, strict=True)}
        return dict(zip(outputs, session.run(outputs, feed), strict=True))

    return run


def _write_saved_model(plan: Plan, path: Path) -> Runner:
    import tensorflow as tf

    module, named = tf.Module(), plan.servable.traced()
    module.serve = tf.function(lambda *inputs: plan.nest(named(*inputs)), plan.servable.inputs, autograph=False)
    tf.saved_model.save(module, str(path), signatures=named)
    (path / "assets.extra").mkdir()
    (path / "assets.extra" / _METADATA).write_text(json.dumps(plan.metadata))

    def run(*arrays: np.ndarray) -> dict[str, np.ndarray]:
        loaded = tf.saved_model.load(str(path))
        feed = {x.name: tf.constant(array) for x, array in zip(plan.servable.inputs, arrays, strict=True)}
        return {name: output.numpy() for name, output in loaded.signatures["serving_default"](**feed).items()}

    return run
