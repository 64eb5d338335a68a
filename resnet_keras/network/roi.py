"""Cutting regions of interest (RoIs) out of a feature map, with one bilinear sampler.

The ways of sampling differ only in where they put their points. Each point is a weighted sum of the four cells around
it, and one such cell with its weight is called a tap. The maps of a batch are laid end to end as one list of cells, so
that a tap needs only one index.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from resnet_keras.network.base import Shape, Tensor, avoid_xla, serializable
from resnet_keras.network.card import FactsLayer
from resnet_keras.network.facts import Facts
from resnet_keras.utils.errors import one_of

SAMPLINGS = ("tf1", "tf2", "align", "crop_and_resize")
Tap = tuple[Tensor, Tensor]  # for each point, the index of a cell and its weight


def _neighbours(points: Tensor, length: Tensor) -> list[Tap]:
    """The two cells beside each point on one axis, with their weights. Points well off the map weigh nothing."""
    last = ops.cast(length, "float32") - 1
    inside = ops.cast((points >= -1) & (points <= last + 1), "float32")
    points = ops.clip(points, 0.0, last)
    below = ops.floor(points)
    first, fraction = ops.clip(ops.cast(below, "int32"), 0, length - 1), points - below
    return [(first, (1 - fraction) * inside), (ops.minimum(first + 1, length - 1), fraction * inside)]


def corners(start: Tensor, height: Tensor, width: Tensor, ys: Tensor, xs: Tensor) -> list[Tap]:
    """The four cells around each point of a grid, for each RoI.

    Args:
        start, height, width: (RoIs, 1) integers: where each RoI's map starts among the cells, and its size.
        ys, xs: (RoIs, rows) and (RoIs, columns), float32, in cells.
    """
    return [
        ((start + row * width)[:, :, None] + column[:, None, :], row_weight[:, :, None] * column_weight[:, None, :])
        for row, row_weight in _neighbours(ys, height)
        for column, column_weight in _neighbours(xs, width)
    ]


def sample(cells: Tensor, taps: list[Tap]) -> Tensor:
    """(RoIs, rows, columns, channels), from feature maps laid end to end, row by row, as (cells, channels)."""
    first, *rest = (ops.take(cells, index, axis=0) * ops.cast(weight[..., None], cells.dtype) for index, weight in taps)
    return sum(rest, first)


def align_taps(
    start: Tensor, height: Tensor, width: Tensor, rois: Sequence[Tensor], size: int, bins: np.ndarray, samples: int
) -> list[Tap]:
    """RoIAlign: the mean of samples x samples points in each of `bins`, out of `size` a side. `rois` is x, y, w, h."""
    x, y, w, h = rois
    return [
        (index, weight / samples**2)
        for ys in _align_points(y, h, size, bins, samples)
        for xs in _align_points(x, w, size, bins, samples)
        for index, weight in corners(start, height, width, ys, xs)
    ]


def align_matrix(start: Tensor, extent: Tensor, length: Tensor, cells: Tensor, size: int, samples: int) -> Tensor:
    """RoIAlign along one axis, as (RoIs, size, cells): the weight of each cell in each bin.

    Args:
        start, extent: (RoIs, 1), float32, in cells.
        length: (RoIs, 1) integers: how many of the `cells` belong to each RoI's map.
    """
    first, *rest = (
        ops.where(index[..., None] == ops.arange(cells, dtype="int32"), weight[..., None] / samples, 0.0)
        for points in _align_points(start, extent, size, np.arange(size), samples)
        for index, weight in _neighbours(points, length)
    )
    return sum(rest, first)


def _align_points(start: Tensor, extent: Tensor, size: int, bins: np.ndarray, samples: int) -> list[Tensor]:
    """Along one axis: the first point of each bin, the second, and so on."""
    fractions = (((bins + (index + 0.5) / samples) / size).astype(np.float32) for index in range(samples))
    return [start - 0.5 + extent * fraction for fraction in fractions]


def _resize_points(start: Tensor, extent: Tensor, length: Tensor, bins: int, at: np.ndarray, centred: bool) -> Tensor:
    """The points of `image.resize` on the slice `int(start) : int(start) + int(extent)`."""
    length = ops.cast(length, "float32")
    first = ops.clip(ops.trunc(start), 0.0, length - 1)
    count = ops.maximum(ops.minimum(ops.trunc(start) + ops.trunc(extent), length) - first, 1.0)
    offset = 0.5 if centred else 0.0
    return first + ops.clip(np.float32(at + offset) * (count / bins) - offset, 0.0, count - 1)


def _crop_points(low: Tensor, high: Tensor, length: Tensor, bins: int, at: np.ndarray) -> Tensor:
    """The points of `image.crop_and_resize` between two edges in 0..1. Those off the map are moved well off it."""
    last = ops.cast(length, "float32") - 1
    points = low * last + np.float32(at) * ((high - low) * last / (bins - 1))
    return ops.where((points >= 0) & (points <= last), points, -2.0)


@serializable
class RoiPoolingConv(FactsLayer):
    """`[features, rois]` to (batch, RoIs, pool_size, pool_size, channels). RoIs are (x, y, w, h) in feature cells.

    Args:
        pool_size: the side of the output.
        num_rois: not used: any number of RoIs can be given at run time.
        sampling: "tf1" or "tf2" for keras-frcnn's crop and resize under that TensorFlow, or "align" for RoIAlign.
            Or bubbliiiing's "crop_and_resize", whose RoIs are (y1, x1, y2, x2) in 0..1.
        samples: RoIAlign's points along each side of a bin.
        step: compute only every `step`-th row and column.
        **kwargs: those of any Keras layer, such as `name`.
    """

    def __init__(
        self,
        pool_size: int,
        num_rois: int | None = None,
        sampling: str = "tf1",
        samples: int = 2,
        step: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})  # Mixed precision would round the coordinates.
        self.pool_size, self.num_rois, self.samples, self.step = pool_size, num_rois, samples, step
        self.sampling = one_of("sampling", sampling, SAMPLINGS)
        avoid_xla(self)

    def facts_to_store(self) -> Facts:
        """The sampling, so that a head is never loaded into a layer that samples other points."""
        return Facts(sampling=self.sampling)

    def call(self, inputs: list[Tensor]) -> Tensor:
        features, rois = inputs
        cells = ops.reshape(ops.cast(features, self.compute_dtype), (-1, features.shape[-1]))
        pooled = sample(cells, self.taps(features, rois))
        return ops.reshape(pooled, (*ops.shape(rois)[:2], *pooled.shape[1:]))

    def taps(self, features: Tensor, rois: Tensor) -> list[Tap]:
        """The cells that each output point mixes, with their weights.

        Args:
            features: the feature maps, as (batch, height, width, channels).
            rois: (batch, RoIs, 4), in the form that the sampling takes.
        """
        batch, height, width, _ = ops.shape(features)
        count = ops.shape(rois)[1]
        columns = ops.split(ops.reshape(ops.cast(rois, "float32"), (batch * count, 4)), 4, axis=1)
        start = ops.repeat(ops.arange(batch, dtype="int32") * height * width, count)[:, None]

        bins, size = np.arange(0, self.pool_size, self.step), self.pool_size
        if self.sampling == "align":
            return align_taps(start, height, width, columns, size, bins, self.samples)
        if self.sampling == "crop_and_resize":
            y1, x1, y2, x2 = columns
            ys, xs = _crop_points(y1, y2, height, size, bins), _crop_points(x1, x2, width, size, bins)
        else:
            (x, y, w, h), centred = columns, self.sampling == "tf2"
            ys, xs = _resize_points(y, h, height, size, bins, centred), _resize_points(x, w, width, size, bins, centred)
        return corners(start, height, width, ys, xs)

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        features, rois = input_shape
        side = len(range(0, self.pool_size, self.step))
        return (features[0], rois[1], side, side, features[3])

    def get_config(self) -> dict[str, Any]:
        names = ("pool_size", "num_rois", "sampling", "samples", "step")
        return super().get_config() | {name: getattr(self, name) for name in names}


def at_least_one(rois: Tensor) -> Tensor:
    """Add a blank RoI if there is none: TensorFlow's fused convs give an empty batch the wrong channels."""
    count = ops.shape(rois)[0]
    missing = int(count == 0) if isinstance(count, int) else ops.cast(count == 0, "int32")
    padded = ops.pad(rois, [(0, missing)] + [(0, 0)] * (len(rois.shape) - 1))
    return ops.reshape(padded, (count + missing, *ops.shape(rois)[1:]))


@serializable
class MergeRois(keras.layers.Layer):
    """(batch, RoIs, ...) to (batch * RoIs, ...), so that ordinary layers can work on RoIs."""

    def call(self, inputs: Tensor) -> Tensor:
        batch, count, *rest = ops.shape(inputs)
        return at_least_one(ops.reshape(inputs, (batch * count, *rest)))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (None, *input_shape[2:])


@serializable
class SplitRois(keras.layers.Layer):
    """Undoes `MergeRois`: `[merged, like]` to `merged` with the batch and RoI axes of `like`."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        merged, like = inputs
        batch, count = ops.shape(like)[:2]
        return ops.reshape(merged[: batch * count], (batch, count, *ops.shape(merged)[1:]))

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        merged, like = input_shape
        return (*like[:2], *merged[1:])
