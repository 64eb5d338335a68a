"""The fastest way to run a model on this machine."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np

from resnet_keras.fast import litert
from resnet_keras.fast.frozen import FrozenModel
from resnet_keras.fast.programs import Program, is_refusal_by_xla, padded, unpadded
from resnet_keras.fast.rewrite import POLICIES
from resnet_keras.fast.shapes import BATCH_SIZES, CompiledShapes, batch_size_for
from resnet_keras.graph.input_steps import takes_plain_pixels
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.utils import hardware
from resnet_keras.utils.errors import one_of, optional_import, out_of_memory
from resnet_keras.utils.images import list_images
from resnet_keras.utils.pixel_watch import PixelWatch
from resnet_keras.utils.pixels import PIXELS
from resnet_keras.utils.read_ahead import ahead_of_time
from resnet_keras.utils.resizing import input_shape, prepare

PRECISIONS = (*POLICIES, "int8")
_VALUES_IN_AN_IMAGE = 224 * 224 * 3


class Predictor:
    """Runs a model with its weights frozen as they are now: `Predictor(model)(batch)`.

    NumPy goes in and comes out, nested as the model's inputs and outputs are. Images may be uint8, which is quickest.
    Batches are split and padded as suits the device, so the model must treat each sample on its own.

    Args:
        model: a functional or sequential model.
        precision: "float32" gives the model's own numbers. Also "bfloat16", "float16", and "int8" on LiteRT.
        calibration: for "int8", some dozens of typical images: a batch as the model takes it, or paths or PIL images.
        quick_start: compile in a fraction of the time and memory, at the price of slower small batches.
        jit_compile: whether XLA compiles the model. "auto": on an NVIDIA GPU, for the shapes that are worth it.

    Example:
        >>> predict = rk.Predictor(rk.ResNet18(), quick_start=True)
        >>> predict(np.zeros((2, 224, 224, 3), "uint8")).shape
        (2, 1000)
    """

    def __init__(
        self,
        model: keras.Model,
        precision: str = "float32",
        calibration: Any = None,
        *,
        quick_start: bool = False,
        jit_compile: bool | str = "auto",
    ) -> None:
        hardware.warn_if_slow(one_of("precision", precision, PRECISIONS))
        if (precision == "int8") != (calibration is not None):
            raise ValueError('precision="int8" needs calibration images, and no other precision takes them')
        if precision == "int8" and hardware.on_jax():
            raise ValueError("int8 needs Keras's TensorFlow backend")
        on_gpu, xla = bool(hardware.gpus()), hardware.uses_xla(jit_compile) and precision != "int8"
        # A large batch runs in parts. On a GPU, some are on their way while another is computed. On a CPU, small parts
        # stay in the processor's cache, and of two at once one computes while the other waits for its threads.
        if precision == "int8":
            images_in_a_part, self._parts_at_once = 256, 1
        elif on_gpu or xla:
            images_in_a_part, self._parts_at_once = BATCH_SIZES[-1], 4
        else:
            images_in_a_part, self._parts_at_once = (4 if quick_start else 2) * hardware.cores(), 2
        self._values_in_a_part = images_in_a_part * _VALUES_IN_AN_IMAGE
        self._shapes = CompiledShapes() if xla else None

        self._for_any_shape: Callable[..., list[np.ndarray]]
        if precision == "int8":
            optional_import("ai_edge_litert", "litert")
            self._frozen = FrozenModel(model)
            servable = self._frozen.servable()
            flatbuffer = litert.convert(servable, self._samples(model, calibration))
            self._for_any_shape = litert.LiteRunner(flatbuffer, servable)
        else:
            self._frozen = FrozenModel(model, precision, constants=not quick_start, roi_heads=not (on_gpu or xla))
            program = partial(Program, self._frozen, self._frozen.model.inputs, exact=precision == "float32")
            # Rare shapes run uncompiled, unless the backend or the caller insists on XLA.
            only_xla = hardware.on_jax() or jit_compile is True
            self._for_any_shape = program(xla=only_xla, constant_kernels=not quick_start)
            self._for_few_shapes = self._for_any_shape if only_xla else program(xla=True)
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
        with out_of_memory("pass smaller images, or use a lower precision"):
            if any(len(array) != count for array in arrays):
                outputs = self._for_any_shape(*arrays)
            elif count <= (size := self._part_size(arrays[0])):
                outputs = self._run_part(arrays)
            else:
                pieces = ([array[start : start + size] for array in arrays] for start in range(0, count, size))
                parts = ahead_of_time(self._run_part, pieces, self._parts_at_once, self._parts_at_once)
                outputs = [np.concatenate(output) for output in zip(*parts, strict=True)]
        return keras.tree.pack_sequence_as(model.output, outputs)

    def _part_size(self, array: np.ndarray) -> int:
        fitting = max(self._values_in_a_part // max(math.prod(array.shape[1:]), 1), 1)
        return max(size for size in BATCH_SIZES if size <= fitting) if self._shapes else fitting

    def _run_part(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        if (shapes := self._shapes) is None:
            return self._for_any_shape(*arrays)
        count = len(arrays[0])
        rows = shapes.rows_for(count, tuple((array.shape[1:], array.dtype) for array in arrays))
        run = self._for_few_shapes if rows else self._for_any_shape
        rows = rows or batch_size_for(count)
        try:
            outputs = run(*(padded(array, rows) for array in arrays))
        except Exception as error:
            if run is self._for_any_shape or not is_refusal_by_xla(error):
                raise
            self._shapes = None  # A layer of the user's, such as bicubic resizing, is beyond XLA.
            return self._for_any_shape(*arrays)
        return [unpadded(output, count, rows) for output in outputs]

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
