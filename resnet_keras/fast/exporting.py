"""Writing a model for other runtimes, and checking what was written."""

from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np

from resnet_keras.fast import litert, onnx
from resnet_keras.fast.frozen import FrozenModel
from resnet_keras.utils.errors import optional_import
from resnet_keras.utils.files import PathLike, atomic
from resnet_keras.utils.keras_internals import all_layers

Runner = Callable[..., list[np.ndarray]]
TOLERANCE = 1e-3  # of an output's largest value


def export(model: keras.Model, path: PathLike) -> None:
    """Write a model for another runtime. The file is kept only if it runs and gives the model's numbers.

    Args:
        model: a functional or sequential model. Its `Preprocessing` layer goes into the file too.
        path: ends in `.tflite` or `.onnx`. Any other name becomes a SavedModel folder.
    """
    suffix = Path(path).suffix.lower()
    if suffix in (".h5", ".hdf5", ".keras", ".pb", ".pt", ".pth", ".safetensors"):
        raise ValueError(f"export writes .tflite, .onnx or a SavedModel folder, not {suffix}")
    if keras.backend.backend() != "tensorflow":
        raise ValueError("export needs Keras's TensorFlow backend")
    if any(type(layer).__name__ == "FasterRCNN" for layer in (model, *all_layers(model))):
        raise ValueError("export cannot write a detector: its boxes come from steps that are not part of its graph")
    write = {".tflite": _write_litert, ".onnx": _write_onnx}.get(suffix, _write_saved_model)
    is_mixed = any(layer.compute_dtype in ("float16", "bfloat16") for layer in (model, *all_layers(model)))
    with atomic(path) as scratch:
        frozen, arrays = FrozenModel(model), _trial_inputs(model)
        outputs = write(frozen, scratch)(*arrays)
        expected = keras.tree.flatten(model(keras.tree.pack_sequence_as(frozen.model.input, arrays), training=False))
        for name, actual, wanted in zip(frozen.model.output_names, outputs, expected, strict=True):
            wanted = np.asarray(wanted, np.float32)
            limit = TOLERANCE * np.abs(wanted).max() * (50 if is_mixed else 1)
            if actual.shape != wanted.shape or not np.abs(actual - wanted).max() <= limit:
                raise ValueError(f"{scratch.name} was not kept: its output {name} differs from the model's")


def _trial_inputs(model: keras.Model) -> list[np.ndarray]:
    """Pixels for an image; small positive numbers for anything else, such as features or RoIs."""
    random, arrays = np.random.default_rng(0), []
    for x in model.inputs:
        is_image = len(x.shape) == 4 and x.shape[-1] < 64
        shape = [1, *(size or (224 if is_image else 9) for size in x.shape[1:])]
        arrays.append(random.uniform(0, 255 if is_image else 5, shape).astype(x.dtype))
    return arrays


def _write_litert(frozen: FrozenModel, path: Path) -> Runner:
    optional_import("ai_edge_litert", "litert")
    path.write_bytes(litert.convert(frozen))
    return litert.LiteRunner(path.read_bytes(), frozen)


def _write_onnx(frozen: FrozenModel, path: Path) -> Runner:
    runtime = optional_import("onnxruntime", "onnx")
    path.write_bytes(onnx.convert(frozen))
    session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda *arrays: session.run(None, {x.name: a for x, a in zip(session.get_inputs(), arrays, strict=True)})


def _write_saved_model(frozen: FrozenModel, path: Path) -> Runner:
    import tensorflow as tf

    module = tf.Module()
    module.serve = tf.function(
        lambda *inputs: keras.tree.pack_sequence_as(frozen.model.output, frozen(*inputs)),
        frozen.signature(),
        autograph=False,
    )
    tf.saved_model.save(module, str(path), signatures=module.serve)
    return lambda *arrays: [np.asarray(y) for y in keras.tree.flatten(tf.saved_model.load(str(path)).serve(*arrays))]
