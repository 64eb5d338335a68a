"""A quicker RoI head for inference on a CPU: convolve before pooling, and Winograd on the 7x7 maps.

Inside the rewritten head a tensor is (1, 49 positions, RoIs, channels). A 1x1 conv does not mind,
and both Winograd transforms become plain matrix products.
"""

import math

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
# A row of 7 outputs is computed as a tile of 4 and one of 3. One tile of 7 would lose too many digits to rounding.
_TILES = (4, 3)
_POINTS = (0.0, 1.0, -1.0, 2.0, -0.5)  # where polynomials are evaluated. Small, simple numbers round least.


def rewrite_roi_heads(graph: StepGraph, dtype: str) -> None:
    readers = graph.readers()
    for merge in graph.steps():
        pool = merge.inputs[0].step if type(merge.operation) is MergeRois else None
        if not pool or not _gives_7x7(pool.operation) or not (region := _region(merge, readers)):
            continue
        for step in region:
            fold = step.operation
            if step in readers[merge]:
                step.operation, step.inputs = ConvThenPool(fold, pool.operation, dtype), pool.inputs
            elif type(fold) is layers.GlobalAveragePooling2D:
                step.operation, step.call = MeanOverPositions(dtype=dtype), None
            elif isinstance(fold, Fold) and fold.size == (3, 3):
                step.operation = Winograd(fold, dtype)


def _gives_7x7(pool: object) -> bool:
    return type(pool) is RoiPoolingConv and -(-pool.pool_size // pool.step) == SIDE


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
        # A bias commutes with sampling only if each point's weights sum to 1, which off the map they do not.
        self.late_bias = None
        if pool.sampling not in ("tf1", "tf2"):
            self.late_bias, self.conv.bias = self.conv.bias, None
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
            return ops.reshape(pooled, (1, SIDE * SIDE, ops.shape(index)[0] // SIDE**2, maps.shape[-1]))

        is_map_smaller = ops.shape(index)[0] > math.prod(ops.shape(features)[:3])
        x = ops.cond(is_map_smaller, lambda: crops(self.conv(features)), lambda: self.conv(crops(features)))
        return self.activation(x if self.late_bias is None else add_bias(x, self.late_bias))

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
    """Three matrices that correlate a zero-padded row with 3 taps in few multiplications.

    The correlation is `to_outputs @ ((from_taps @ taps) * (from_row @ row))`, and they are returned in that order.

    Two polynomials can be multiplied by evaluating both at enough points, multiplying the values, and interpolating.
    A correlation is the transpose of such a product, so it too needs only one multiplication for each point: n + 2 for
    a tile of n outputs, in the place of 3 * n.
    """
    length, products = sum(tiles), sum(tile + 2 for tile in tiles)
    to_outputs = np.zeros((length, products))
    from_taps = np.zeros((products, 3))
    from_padded_row = np.zeros((products, length + 2))
    first_output = first_product = 0
    for tile in tiles:
        points = tile + 2
        own_products = slice(first_product, first_product + points)
        interpolation = np.linalg.inv(_evaluation(points, points)).T
        # Moving each row's scale over to the taps keeps the transformed inputs small, which bfloat16 needs.
        scale = np.abs(interpolation).max(axis=1, keepdims=True)
        to_outputs[first_output : first_output + tile, own_products] = _evaluation(points, tile).T
        from_taps[own_products] = _evaluation(points, 3) * scale
        from_padded_row[own_products, first_output : first_output + points] = interpolation / scale
        first_output, first_product = first_output + tile, first_product + points
    # The padding is zero, so its two columns are not needed.
    return to_outputs, from_taps, from_padded_row[:, 1:-1]


def _evaluation(points: int, terms: int) -> np.ndarray:
    """The matrix from a polynomial's coefficients to its values. The last point, infinity, gives the leading one."""
    at_finite_points = np.vander(_POINTS[: points - 1], terms, increasing=True)
    return np.vstack([at_finite_points, np.eye(terms)[-1]])


class Winograd(keras.layers.Layer):
    """A 3x3 conv on 7x7 maps in 121 products instead of 441."""

    def __init__(self, fold: Fold, dtype: str) -> None:
        super().__init__(dtype=dtype)
        # The Kronecker product applies each transform along the rows and the columns at once.
        to_outputs, from_taps, from_map = (np.kron(matrix, matrix) for matrix in winograd_matrices(_TILES))
        kernel, bias = kernel_and_bias(fold.conv, fold.norm)
        kernels = ops.tensordot(from_taps.astype("float32"), ops.reshape(kernel, (9, *kernel.shape[2:])), 1)
        # Tensors, not arrays: as constants of the graph they would make its first call very slow.
        self.kernels, self.before, self.after = (
            ops.cast(x, self.compute_dtype) for x in (kernels, from_map, to_outputs)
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
