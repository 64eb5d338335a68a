"""Converting to LiteRT, and running the result."""

import contextlib
import io
import queue
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from resnet_keras.devices import cores
from resnet_keras.errors import optional_import
from resnet_keras.fast.frozen import Frozen

# Eight bits are too few for pixels on their way in and for scores on their way out.
_KEPT_IN_FLOAT = ["SOFTMAX", "LOGISTIC", "FULLY_CONNECTED", "MEAN", "SUB", "DIV", "MUL", "REVERSE_V2"]


def convert(frozen: Frozen, calibration: list[list[np.ndarray]] | None = None) -> bytes:
    """A flatbuffer of built-in ops. Given samples of the inputs, its convs are int8."""
    import tensorflow as tf

    module = tf.Module()
    module.run = frozen.function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([module.run.get_concrete_function()], module)
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        if calibration is None:
            return converter.convert()
        names = [x.name for x in frozen.signature()]
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: (dict(zip(names, sample, strict=True)) for sample in calibration)
        options = tf.lite.experimental.QuantizationDebugOptions(denylisted_ops=_KEPT_IN_FLOAT)
        debugger = tf.lite.experimental.QuantizationDebugger(converter=converter, debug_options=options)
        return debugger.get_nondebug_quantized_model()


class LiteRunner:
    """Runs a flatbuffer: one sample on all cores, or a batch with a sample on each core."""

    def __init__(self, flatbuffer: bytes, frozen: Frozen) -> None:
        self._module = optional_import("ai_edge_litert.interpreter", "litert")
        self._flatbuffer, self._inputs = flatbuffer, frozen.model.inputs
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
            runner = self._module.Interpreter(
                model_content=self._flatbuffer, num_threads=threads
            ).get_signature_runner()
        outputs = runner(**{x.name: np.asarray(array, x.dtype) for x, array in zip(self._inputs, arrays, strict=True)})
        self._idle[threads].put(runner)
        return [outputs[f"output_{index}"] for index in range(len(outputs))]
