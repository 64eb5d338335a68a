"""A conv with its batch normalisation folded into the kernel."""

import math
from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from resnet_keras.network.base import Shape, Tensor
from resnet_keras.network.normalization import FixedBatchNormalization, scale_and_shift
from resnet_keras.utils import hardware


@dataclass
class Fold:
    """What the passes have decided for one conv."""

    conv: keras.layers.Conv2D
    norm: keras.layers.Layer | None
    strides: tuple[int, ...]
    padding: str

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(self.conv.kernel_size)


def kernel_and_bias(conv: keras.layers.Conv2D, norm: keras.layers.Layer | None) -> tuple[Tensor, Tensor | None]:
    """Those of one conv that does the work of both layers."""
    kernel = ops.convert_to_tensor(conv.kernel)
    bias = ops.convert_to_tensor(conv.bias) if conv.use_bias else None
    if norm is None:
        return kernel, bias
    scale, shift = scale_and_shift(norm)
    return kernel * scale, shift if bias is None else shift + bias * scale


def is_fixed(norm: keras.layers.Layer) -> bool:
    return isinstance(norm, FixedBatchNormalization) or not norm.trainable


def add_bias(x: Tensor, bias: Tensor) -> Tensor:
    if keras.backend.backend() != "tensorflow":
        return x + bias
    import tensorflow as tf

    return tf.nn.bias_add(x, bias)  # TensorFlow fuses conv, bias, shortcut and ReLU only around this op


class RewrittenConv(keras.layers.Layer):
    """What the folded and the frozen conv share."""

    def __init__(self, fold: Fold, dtype: str) -> None:
        super().__init__(autocast=False, dtype=dtype)
        self.filters, self.kernel_size, self.dilation = fold.conv.filters, fold.size, fold.conv.dilation_rate
        self.strides, self.padding, self.activation = fold.strides, fold.padding, fold.conv.activation
        self.supports_jit = fold.conv.supports_jit
        self.built = True

    def convolve(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        x, kernel = ops.cast(x, self.compute_dtype), ops.cast(kernel, self.compute_dtype)
        x = ops.conv(x, kernel, self.strides, self.padding, "channels_last", self.dilation)
        return self.activation(x if bias is None else add_bias(x, ops.cast(bias, self.compute_dtype)))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sides, _ = input_shape
        for axis, side in enumerate(sides):
            if side is not None:
                border = (self.kernel_size[axis] - 1) * self.dilation[axis] if self.padding == "valid" else 0
                sides[axis] = math.ceil((side - border) / self.strides[axis])
        return (batch, *sides, self.filters)


class FoldedConv(RewrittenConv):
    """Folds at each call, from the original layers' variables, so that training it trains them."""

    def __init__(self, fold: Fold, dtype: str) -> None:
        super().__init__(fold, dtype)
        self.conv, self.norm = fold.conv, fold.norm
        keeps_size = fold.padding == "same" and fold.strides == (1, 1)
        self._adds_rows = keeps_size and fold.size[0] > 1 and hardware.onednn_has_gaps()

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        if training and self.norm is not None and not is_fixed(self.norm):
            raise ValueError(f"{self.norm.name} was thawed after rk.optimize folded it: call rk.optimize again")
        kernel, bias = kernel_and_bias(self.conv, self.norm)
        if not self._adds_rows:
            return self.convolve(inputs, kernel, bias)
        # A low map gets rows of zeros, as the conv's own padding would be. A higher one is not even copied.
        batch, rows, columns, _ = ops.shape(inputs)
        padded = ops.pad(inputs, [(0, 0), (0, ops.maximum(self.kernel_size[0] - rows, 0)), (0, 0), (0, 0)])
        return ops.slice(self.convolve(padded, kernel, bias), (0, 0, 0, 0), (batch, rows, columns, self.filters))


class FrozenConv(RewrittenConv):
    """Folded once. A `constant` kernel becomes part of the compiled graph, which can then rearrange it in advance."""

    def __init__(self, fold: Fold, dtype: str, constant: bool = True) -> None:
        super().__init__(fold, dtype)
        kernel, bias = kernel_and_bias(fold.conv, fold.norm)
        kernel = ops.cast(kernel, self.compute_dtype)
        self.kernel = np.asarray(kernel) if constant else kernel
        # TensorFlow would drop a bias of exact zeros, and then not fuse the conv with what follows.
        self.bias = None if bias is None else (ops.convert_to_numpy(bias) + 1e-30).astype(self.compute_dtype)

    def call(self, inputs: Tensor) -> Tensor:
        return self.convolve(inputs, self.kernel, self.bias)
