"""Turning a function on tensors into one program for the device, on either backend."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from resnet_keras.network.base import Shape, Tensor
from resnet_keras.utils.hardware import on_jax, onednn_has_gaps
from resnet_keras.utils.keras_internals import safe_for_threads


class Input(NamedTuple):
    shape: Shape
    dtype: str


class Program:
    """Called on NumPy arrays, it gives NumPy arrays. Several threads may call at once.

    Arrays travel to the device in their own dtype and are cast there, so uint8 pixels cost a quarter of the copying.

    Args:
        function: takes a tensor for each input, and gives a list of tensors.
        inputs: what it takes. `keras.Input`s serve too.
        xla: whether XLA compiles it, which it does anew for each shape. Otherwise one graph serves all shapes.
        variables: those that the function reads. It follows their values without compiling again.
        exact: whether float32 keeps all its digits on a GPU. See `without_tf32`.
        constant_kernels: whether those of its convs are constants. If not, see `never_alone`.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[Tensor]],
        inputs: Sequence[Input],
        xla: bool,
        variables: Sequence[keras.Variable] = (),
        exact: bool = False,
        constant_kernels: bool = True,
    ) -> None:
        require_graph_backend()

        def on_device(*tensors: Tensor) -> Sequence[Tensor]:
            return function(*(ops.cast(tensor, x.dtype) for tensor, x in zip(tensors, inputs, strict=True)))

        self.xla = xla
        self._run = _for_jax(on_device, variables) if on_jax() else _for_tensorflow(on_device, inputs, xla)
        if not (constant_kernels or xla):
            self._run = never_alone(self._run)
        self._dtypes = [x.dtype for x in inputs]
        self._precision = without_tf32 if exact else nullcontext
        self._compiling = threading.Lock()
        self._compiled: set[object] = set()

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        typed = zip(arrays, self._dtypes, strict=True)
        sent = [array if array.dtype == np.uint8 else np.asarray(array, dtype) for array, dtype in typed]
        key = tuple((array.shape, array.dtype) for array in sent) if self.xla else None
        with self._precision():
            # The first run compiles. Other threads wait for it, or each would compile a copy of its own.
            if key not in self._compiled:
                with self._compiling:
                    if key not in self._compiled:
                        outputs = self._run(*sent)
                        self._compiled.add(key)
                        return [np.asarray(output).copy() for output in outputs]
            return [np.asarray(output).copy() for output in self._run(*sent)]


def is_refusal_by_xla(error: Exception) -> bool:
    """Whether TensorFlow may have raised this for an operation that XLA lacks. If not, a run without XLA fails too."""
    return type(error).__name__ in ("InvalidArgumentError", "UnimplementedError")


def require_graph_backend() -> None:
    if (backend := keras.backend.backend()) not in ("tensorflow", "jax"):
        raise ValueError(f"this needs Keras's TensorFlow or JAX backend, not {backend}")


def _for_tensorflow(function: Callable[..., Any], inputs: Sequence[Input], xla: bool) -> Callable[..., Any]:
    import tensorflow as tf

    if xla:
        compiled = tf.function(function, jit_compile=True, autograph=False)
        return lambda *arrays: compiled(*map(tf.constant, arrays))
    # A graph for each dtype would hold the weights twice, so the cast is an operation of its own before the graph.
    signature = [tf.TensorSpec((None, *x.shape[1:]), x.dtype) for x in inputs]
    graph = safe_for_threads(tf.function(function, signature, autograph=False).get_concrete_function())
    return lambda *arrays: graph(*(tf.cast(tf.constant(a), x.dtype) for a, x in zip(arrays, inputs, strict=True)))


def _for_jax(function: Callable[..., Any], variables: Sequence[keras.Variable]) -> Callable[..., Any]:
    import jax

    @jax.jit
    def compiled(values: list[Tensor], *arrays: Tensor) -> Any:
        with keras.StatelessScope(list(zip(variables, values, strict=True))):
            return function(*arrays)

    def run(*arrays: np.ndarray) -> Any:
        outputs = compiled([variable.value for variable in variables], *arrays)
        for output in outputs:
            output.copy_to_host_async()
        return outputs

    return run


def padded(array: np.ndarray, count: int) -> np.ndarray:
    """A batch filled up to `count` rows with copies of its last one, so that it needs no program of its own."""
    return array if len(array) == count else array.take(np.arange(count), axis=0, mode="clip")


def unpadded(output: np.ndarray, count: int, rows: int) -> np.ndarray:
    """The part of an output that belongs to the first `count` samples of a batch which was padded to `rows`."""
    # An output may have several rows for each sample, such as one for each RoI.
    return output[: len(output) * count // rows] if output.ndim else output


def never_alone(run: Callable[..., Sequence[Tensor]]) -> Callable[..., Sequence[Tensor]]:
    """For a function from batches to batches whose kernels are no constants. Where it pays, one image runs twice."""
    if not onednn_has_gaps():
        return run

    def run_in_company(*arrays: np.ndarray) -> Sequence[Tensor]:
        if {len(array) for array in arrays} != {1}:
            return run(*arrays)
        return [unpadded(np.asarray(output), 1, 2) for output in run(*(padded(array, 2) for array in arrays))]

    return run_in_company


class _TensorFlowTf32:
    """TensorFlow has one switch for the whole process. It is off while any thread needs that, and then as it was."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._was_on = True

    @contextmanager
    def off(self) -> Iterator[None]:
        import tensorflow as tf

        settings = tf.config.experimental
        with self._lock:
            if not self._users:
                self._was_on = settings.tensor_float_32_execution_enabled()
                settings.enable_tensor_float_32_execution(False)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    settings.enable_tensor_float_32_execution(self._was_on)


_tensorflow_tf32 = _TensorFlowTf32()


def without_tf32() -> Any:
    """A context in which float32 is float32. By default, recent NVIDIA cards multiply only its first three digits."""
    if not on_jax():
        return _tensorflow_tf32.off()
    import jax

    return jax.default_matmul_precision("float32")
