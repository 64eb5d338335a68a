"""A quicker RoI head for inference on a CPU: convolve before pooling, and Winograd on the 7x7 maps.

Inside the rewritten head a tensor is (1, 49 positions, RoIs, channels). A 1x1 conv does not mind,
and both Winograd transforms become plain matrix products.
"""

import math
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from resnet_keras.fast.folded import Fold, FrozenConv, add_bias, kernel_and_bias
from resnet_keras.fast.passes import is_relu
from resnet_keras.fast.sparse import sparse_sample
from resnet_keras.fast.steps import Step, StepGraph
from resnet_keras.network.base import Shape, Tensor
from resnet_keras.network.roi import MergeRois, RoiPoolingConv, at_least_one

SIDE = 7
_POINTS = (0.0, 1.0, -1.0, 2.0, -0.5)
_TILES = (4, 3)


def rewrite_roi_heads(graph: StepGraph, dtype: str) -> None:
    readers = graph.readers()
    for merge in graph.steps():
        pool = merge.inputs[0].step if type(merge.operation) is MergeRois else None
        if not pool or not _keeps_constants(pool.operation) or not (region := _region(merge, readers)):
            continue
        for step in region:
            fold = step.operation
            if step in readers[merge]:
                step.operation, step.inputs = ConvThenPool(fold, pool.operation, dtype), pool.inputs
            elif type(fold) is layers.GlobalAveragePooling2D:
                step.operation, step.call = MeanOverPositions(dtype=dtype), None
            elif isinstance(fold, Fold) and fold.size == (3, 3):
                step.operation = Winograd(fold, dtype)


def _keeps_constants(pool: object) -> bool:
    """A bias commutes with sampling only if each point's weights sum to 1, which RoIAlign's do not off the map."""
    return type(pool) is RoiPoolingConv and pool.sampling != "align" and -(-pool.pool_size // pool.step) == SIDE


def _region(merge: Step, readers: dict[Step, list[Step]]) -> list[Step]:
    """All steps from the crops to their average, or none if one of them would mind the layout."""
    region = list(readers[merge])
    if not all(isinstance(step.operation, Fold) and step.operation.size == (1, 1) for step in region):
        return []
    for step in region:
        operation = step.operation
        if type(operation) is layers.GlobalAveragePooling2D and not operation.keepdims:
            continue
        if isinstance(operation, Fold):
            keeps_size = operation.size == (1, 1) or (operation.size == (3, 3) and operation.padding == "same")
            if not keeps_size or operation.strides != (1, 1) or operation.conv.dilation_rate != (1, 1):
                return []
        elif not (is_relu(operation) or type(operation) is layers.Add):
            return []
        region += [reader for reader in dict.fromkeys(readers[step]) if reader not in region]
    return region if all(value.step in (merge, *region) for step in region for value in step.inputs) else []


class ConvThenPool(keras.layers.Layer):
    """Sampling commutes with a 1x1 conv, so the conv runs on whichever is smaller: the map or the crops."""

    def __init__(self, fold: Fold, pool: RoiPoolingConv, dtype: str) -> None:
        super().__init__(autocast=False, dtype=dtype)
        self.conv, self.pool = FrozenConv(fold, dtype), pool
        self.activation, self.conv.activation = self.conv.activation, keras.activations.linear
        self.built = True

    def call(self, inputs: list[Tensor]) -> Tensor:
        features, rois = inputs
        # (positions * RoIs, corners)
        index, weight = (
            ops.reshape(ops.transpose(at_least_one(ops.stack(parts, axis=-1)), (1, 2, 0, 3)), (-1, len(parts)))
            for parts in zip(*self.pool.taps(features, rois), strict=True)
        )

        def crops(maps: Tensor) -> Tensor:
            cells = ops.cast(ops.reshape(maps, (-1, maps.shape[-1])), "float32")
            pooled = ops.cast(sparse_sample(cells, index, weight), self.compute_dtype)
            return ops.reshape(pooled, (1, SIDE * SIDE, -1, maps.shape[-1]))

        return ops.cond(
            ops.shape(index)[0] > math.prod(ops.shape(features)[:3]),
            lambda: self.activation(crops(self.conv(features))),
            lambda: self.activation(self.conv(crops(features))),
        )

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        return (1, SIDE * SIDE, None, self.conv.filters)


class MeanOverPositions(keras.layers.Layer):
    def call(self, inputs: Tensor) -> Tensor:
        _, positions, count, channels = ops.shape(inputs)
        total = ops.matmul(ops.ones((1, positions), inputs.dtype), ops.reshape(inputs, (positions, count * channels)))
        return ops.cast(ops.reshape(total, (count, channels)), "float32") / positions

    def compute_output_spec(self, inputs: Tensor) -> Tensor:
        return keras.KerasTensor((None, inputs.shape[-1]), "float32")


def winograd_matrices(tiles: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(A, G, B) such that A @ ((G @ taps) * (B @ row)) is the zero-padded correlation of a row with 3 taps."""
    side, products = sum(tiles), sum(tiles) + 2 * len(tiles)
    a, g, b = np.zeros((side, products)), np.zeros((products, 3)), np.zeros((products, side + 2))
    for index, tile in enumerate(tiles):
        start = sum(tiles[:index])
        rows = slice(start + 2 * index, start + 2 * index + tile + 2)

        def evaluate(terms: int, points: Any = _POINTS[: tile + 1]) -> np.ndarray:
            return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])  # and at infinity

        inverse = np.linalg.inv(evaluate(tile + 2)).T
        scale = np.abs(inverse).max(axis=1, keepdims=True)
        a[start : start + tile, rows] = evaluate(tile).T
        g[rows] = evaluate(3) * scale
        b[rows, start : start + tile + 2] = inverse / scale
    return a, g, b[:, 1:-1]


class Winograd(keras.layers.Layer):
    """A 3x3 conv on 7x7 maps in 121 products instead of 441."""

    def __init__(self, fold: Fold, dtype: str) -> None:
        super().__init__(dtype=dtype)
        a, g, b = winograd_matrices(_TILES)
        kernel, bias = kernel_and_bias(fold.conv, fold.norm)
        kernels = ops.tensordot(np.kron(g, g).astype("float32"), ops.reshape(kernel, (9, *kernel.shape[2:])), 1)
        # Tensors, not arrays: as constants of the graph they would make its first call very slow.
        self.kernels, self.before, self.after = (
            ops.cast(x, self.compute_dtype) for x in (kernels, np.kron(b, b), np.kron(a, a))
        )
        self.bias = None if bias is None else ops.cast(bias, self.compute_dtype)
        self.activation = fold.conv.activation
        self.built = True

    def call(self, inputs: Tensor) -> Tensor:
        _, positions, count, channels = ops.shape(inputs)
        products, _, filters = self.kernels.shape
        x = ops.matmul(self.before, ops.reshape(inputs, (positions, count * channels)))
        x = ops.matmul(ops.reshape(x, (products, count, channels)), self.kernels)
        x = ops.matmul(self.after, ops.reshape(x, (products, count * filters)))
        x = ops.reshape(x, (1, positions, count, filters))
        return self.activation(x if self.bias is None else add_bias(x, self.bias))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:3], self.kernels.shape[-1])
