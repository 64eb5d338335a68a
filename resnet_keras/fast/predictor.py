"""The fastest way to run a model on this machine."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np

from resnet_keras.fast import litert
from resnet_keras.fast.frozen import FrozenModel
from resnet_keras.fast.rewrite import POLICIES
from resnet_keras.graph.input_steps import takes_plain_pixels
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.utils import hardware
from resnet_keras.utils.errors import one_of, optional_import
from resnet_keras.utils.images import list_images
from resnet_keras.utils.pixel_watch import PixelWatch
from resnet_keras.utils.pixels import PIXELS
from resnet_keras.utils.resizing import input_shape, prepare

PRECISIONS = (*POLICIES, "int8")
_VALUES_IN_AN_IMAGE = 224 * 224 * 3


class Predictor:
    """Runs a model with its weights frozen as they are now: `Predictor(model)(batch)`.

    NumPy goes in and comes out, nested as the model's inputs and outputs are. Images may be uint8.

    Args:
        model: a functional or sequential model.
        precision: "float32" gives the model's own numbers. Also "bfloat16", "float16", and "int8" on LiteRT.
        calibration: for "int8", some dozens of typical images: a batch as the model takes it, or paths or PIL images.
        quick_start: compile in a fraction of the time and memory, at the price of slower small batches.

    Example:
        >>> predict = rk.Predictor(rk.ResNet18(), quick_start=True)
        >>> predict(np.zeros((2, 224, 224, 3), "uint8")).shape
        (2, 1000)
    """

    def __init__(
        self, model: keras.Model, precision: str = "float32", calibration: Any = None, *, quick_start: bool = False
    ) -> None:
        hardware.warn_if_slow(one_of("precision", precision, PRECISIONS))
        if (precision == "int8") != (calibration is not None):
            raise ValueError('precision="int8" needs calibration images, and no other precision takes them')
        on_tensorflow, on_gpu = keras.backend.backend() == "tensorflow", bool(hardware.gpus())
        # A large batch runs in parts. On a CPU, small parts stay in the processor's cache, and two of them run at once
        # so that one computes while the other waits for its threads.
        if on_gpu or precision == "int8":
            images_in_a_part, self._parts_at_once = 256, 1
        else:
            images_in_a_part, self._parts_at_once = (4 if quick_start else 2) * hardware.cores(), 2
        self._values_in_a_part = images_in_a_part * _VALUES_IN_AN_IMAGE
        self._first_run = threading.Lock()
        self._has_run = False
        self._run: Callable[..., Sequence[Any]]
        if precision == "int8":
            optional_import("ai_edge_litert", "litert")
            self._frozen = FrozenModel(model)
            flatbuffer = litert.convert(self._frozen, self._samples(model, calibration))
            self._run = litert.LiteRunner(flatbuffer, self._frozen)
        else:
            self._frozen = FrozenModel(
                model, precision, constants=not quick_start, roi_heads=on_tensorflow and not on_gpu
            )
            self._run = GraphRunner(self._frozen, xla=on_gpu) if on_tensorflow else _jitted(self._frozen)
        self._watch = PixelWatch() if takes_plain_pixels(model) and len(model.inputs) == 1 else None

    def __call__(self, batch: Any) -> Any:
        """The model's outputs, as NumPy arrays. Several threads may call at once.

        Args:
            batch: an array with the batch as its first axis, or a list or dict of them for a model with several inputs.
        """
        arrays, model = self._frozen.flatten(batch), self._frozen.model
        if not (count := len(arrays[0])):
            raise ValueError("the batch is empty")
        if self._watch:
            self._watch.look_at(arrays[0])
        size = max(self._values_in_a_part // max(math.prod(arrays[0].shape[1:]), 1), 1)
        if count <= size or any(len(array) != count for array in arrays):
            outputs = self._run_part(arrays)
        else:
            pieces = ([array[start : start + size] for array in arrays] for start in range(0, count, size))
            with ThreadPoolExecutor(self._parts_at_once) as pool:
                parts = list(pool.map(self._run_part, pieces))
            outputs = [np.concatenate(output) for output in zip(*parts, strict=True)]
        return keras.tree.pack_sequence_as(model.output, outputs)

    def _run_part(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        typed = (np.asarray(array, x.dtype) for array, x in zip(arrays, self._frozen.model.inputs, strict=True))
        # The first run compiles the graph. Other threads wait for it, or each would compile a copy of its own.
        if not self._has_run:
            with self._first_run:
                if not self._has_run:
                    outputs = [np.array(output) for output in self._run(*typed)]
                    self._has_run = True
                    return outputs
        return [np.array(output) for output in self._run(*typed)]

    def _samples(self, model: keras.Model, calibration: Any) -> list[list[np.ndarray]]:
        if len(model.inputs) == 1 and not hasattr(calibration, "shape"):
            pixels = ModelGraph(model).fed_pixels() or PIXELS["torch"]
            shape = input_shape(model.inputs[0].shape, pixels)
            calibration = [prepare(source, pixels, shape) for source in list_images(calibration)]
        if not len(calibration):
            raise ValueError("calibration holds no images")
        arrays = self._frozen.flatten(calibration)
        typed = list(zip(arrays, model.inputs, strict=True))
        return [[array[i : i + 1].astype(x.dtype) for array, x in typed] for i in range(len(arrays[0]))]


class GraphRunner:
    """One TensorFlow graph for all shapes and, with `xla`, a compiled one for the first few shapes that repeat."""

    REPEATS, MOST_COMPILED = 3, 8

    def __init__(self, frozen: FrozenModel, xla: bool) -> None:
        import tensorflow as tf

        self._tensor = tf.constant
        self._general = frozen.function().get_concrete_function()
        self._compiled = frozen.function(jit_compile=True) if xla else None
        self._lock = threading.Lock()
        self._seen: Counter[tuple] = Counter()
        self.compiled_shapes: set[tuple] = set()

    def __call__(self, *arrays: np.ndarray) -> Sequence[Any]:
        shapes, tensors = tuple(array.shape for array in arrays), map(self._tensor, arrays)
        if not self._compiled:
            return self._general(*tensors)
        with self._lock:
            if shapes not in self.compiled_shapes and len(self.compiled_shapes) < self.MOST_COMPILED:
                if len(self._seen) > 1000:
                    self._seen.clear()
                self._seen[shapes] += 1
                if self._seen[shapes] >= self.REPEATS:
                    self.compiled_shapes.add(shapes)
                    return self._compiled(*tensors)  # This call compiles, so it keeps the lock.
        return (self._compiled if shapes in self.compiled_shapes else self._general)(*tensors)


def _jitted(frozen: FrozenModel) -> Callable[..., Sequence[Any]]:
    if keras.backend.backend() != "jax":
        raise ValueError(f"Predictor runs on the TensorFlow and JAX backends, not on {keras.backend.backend()}")
    import jax

    return jax.jit(frozen)
