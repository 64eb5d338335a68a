"""Converting to LiteRT, and running the result."""

import contextlib
import io
import queue
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from resnet_keras.fast.frozen import Servable
from resnet_keras.utils.errors import optional_import
from resnet_keras.utils.hardware import cores

# Eight bits are too few for pixels on their way in and for scores on their way out.
_KEPT_IN_FLOAT = ["SOFTMAX", "LOGISTIC", "FULLY_CONNECTED", "MEAN", "SUB", "DIV", "MUL", "REVERSE_V2"]


def convert(servable: Servable, calibration: list[list[np.ndarray]] | None = None) -> bytes:
    """A flatbuffer of built-in ops. Given samples of the inputs, its convs are int8."""
    import tensorflow as tf

    # The converter needs less than half the memory if it finds the kernels as the variables of a SavedModel.
    module = tf.Module()
    module.kernels = [tf.Variable(kernel, trainable=False) for kernel in servable.kernels()]
    servable.replace_kernels(module.kernels)
    module.run = servable.traced()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        tf.saved_model.save(module, folder, signatures=module.run)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if calibration is None:
            return converter.convert()
        names = [x.name for x in servable.inputs]
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        samples = [dict(zip(names, sample, strict=True)) for sample in calibration]
        converter.representative_dataset = lambda: samples[:1]
        converter._experimental_calibrate_only = True  # a float model, with a range on each activation
        return _quantise(converter.convert(), samples)


def _quantise(ranged: bytes, samples: list[dict[str, np.ndarray]]) -> bytes:
    """Give each activation the range that nine samples in ten stay within, and quantise.

    The converter's own choice, the widest range seen, lets one unusual image cost all the others their precision.
    """
    from tensorflow.lite.python.convert import mlir_quantize
    from tensorflow.lite.tools import flatbuffer_utils

    model = flatbuffer_utils.convert_bytearray_to_object(ranged)
    tensors = enumerate(tensor.quantization for tensor in model.subgraphs[0].tensors)
    ranges = {index: entry for index, entry in tensors if entry is not None and entry.min is not None}
    interpreter = _interpreter(ranged, cores(), experimental_preserve_all_tensors=True)
    run, extremes = interpreter.get_signature_runner(), []
    for sample in samples:
        run(**sample)
        extremes.append([(-values.min(), values.max()) for values in map(interpreter.get_tensor, ranges)])
    for entry, (below, above) in zip(ranges.values(), np.quantile(extremes, 0.9, axis=0).tolist(), strict=True):
        entry.min, entry.max = [-below], [above]
    return mlir_quantize(bytes(flatbuffer_utils.convert_object_to_bytearray(model)), denylisted_ops=_KEPT_IN_FLOAT)


def _interpreter(flatbuffer: bytes, threads: int, **options: bool) -> Any:
    module = optional_import("ai_edge_litert.interpreter", "litert")
    return module.Interpreter(model_content=flatbuffer, num_threads=threads, **options)


class LiteRunner:
    """Runs a flatbuffer: one sample on all cores, or a batch with a sample on each core."""

    def __init__(self, flatbuffer: bytes, servable: Servable) -> None:
        self._flatbuffer, self._inputs, self._outputs = flatbuffer, servable.inputs, servable.outputs
        self._idle: dict[int, queue.SimpleQueue] = {threads: queue.SimpleQueue() for threads in (1, cores())}

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        if len(arrays[0]) < max(cores(), 2):
            return self._run(arrays, cores())
        samples = zip(*(array[:, None] for array in arrays), strict=True)
        with ThreadPoolExecutor(cores()) as pool:
            return [np.concatenate(parts) for parts in zip(*pool.map(self._run, samples), strict=True)]

    def _run(self, arrays: Any, threads: int = 1) -> list[np.ndarray]:
        try:
            runner = self._idle[threads].get_nowait()
        except queue.Empty:
            runner = _interpreter(self._flatbuffer, threads).get_signature_runner()
        typed = zip(self._inputs, arrays, strict=True)
        outputs = runner(**{x.name: np.asarray(array, x.dtype.name) for x, array in typed})
        self._idle[threads].put(runner)
        return [outputs[name] for name in self._outputs]
