"""Running an export as its user would, with nothing of this package."""

import json
import zipfile

import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

NAMES = ["m.tflite", "m.onnx", "folder"]


def open_export(path):
    """A function from an image batch to named outputs, and the metadata."""
    if path.suffix == ".tflite":
        run = Interpreter(str(path)).get_signature_runner()
        return lambda image: run(image=image), json.loads(zipfile.Path(path, "metadata.json").read_text())
    if path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        names = [output.name for output in session.get_outputs()]
        metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
        return lambda image: dict(zip(names, session.run(None, {"image": image}), strict=True)), metadata
    loaded = tf.saved_model.load(str(path))

    def serve(image):
        return {name: y.numpy() for name, y in loaded.signatures["serving_default"](image=tf.constant(image)).items()}

    return serve, json.loads((path / "assets.extra" / "metadata.json").read_text())
