"""Images of many sizes in batches of few shapes, with numbers that do not depend on the shape.

An image is resized, and then padded with grey to its extent, whose sides are multiples of the coarsest cell. The
network is to see just that extent. XLA compiles anew for each shape, so a batch lies on a still larger canvas, of which
a run has at most three. Compiled code blanks what lies beyond the extent, and uncompiled code cuts it off.
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

import keras
import numpy as np
from keras import layers, ops
from PIL import Image

from resnet_keras.detection.anchors import LEVELS
from resnet_keras.fast.folded import RewrittenConv
from resnet_keras.graph.walk import walk
from resnet_keras.network.base import Tensor
from resnet_keras.utils.keras_internals import Call, is_for_xla, repeat_call

Size = tuple[int, int]  # width and height
CELL = 2 ** LEVELS[-1]
LARGEST_SIZE = 4096
GREY = (124, 116, 104)  # about zero after any preprocessing
LONGEST = Fraction(5, 3)  # the most that a resized image's long side can be, over the detector's size


def scale_for(original: Sequence[int], size: int) -> Fraction:
    """What brings an image's short side to `size`, or less where the long side would grow too long."""
    return min(Fraction(size) / min(original), size * LONGEST / max(original))


def resized(original: Sequence[int], size: int) -> Size:
    scale = scale_for(original, size)
    return max(round(original[0] * scale), 1), max(round(original[1] * scale), 1)


def resized_in_graph(original: Tensor, size: int) -> Tensor:
    """`resized` for an int32 tensor. It keeps to whole numbers, so that it rounds alike: a half to the even side."""
    divisor = ops.maximum(LONGEST.numerator * ops.min(original), LONGEST.denominator * ops.max(original))
    whole = original * size * LONGEST.numerator // divisor
    rest, is_odd = original * size * LONGEST.numerator - whole * divisor, whole - whole // 2 * 2
    return ops.maximum(whole + ops.cast(2 * rest + is_odd > divisor, "int32"), 1)


def pixels_at(image: Image.Image, size: Size) -> np.ndarray:
    """An image at another size. The width changes first, as in an export: Pillow's own choice varies by version."""
    bilinear = Image.Resampling.BILINEAR
    return np.asarray(image.resize((size[0], image.height), bilinear).resize(size, bilinear))


def box_scale(original: Sequence[int], new: Sequence[int]) -> np.ndarray:
    return np.tile(np.divide(new, original), 2).astype(np.float32)


def resized_boxes(boxes: np.ndarray, original: Sequence[int], size: int) -> np.ndarray:
    return boxes * box_scale(original, resized(original, size))


def extent_of(sizes: Iterable[Size]) -> Size:
    """The smallest whole number of cells that holds an image of each of these sizes."""
    width, height = (CELL * math.ceil(max(sides) / CELL) for sides in zip(*sizes, strict=True))
    return width, height


def extents_in_graph(sizes: Tensor) -> Tensor:
    """Each image's own extent, for a tensor of widths and heights."""
    return (ops.cast(sizes, "int32") + CELL - 1) // CELL * CELL


def standard_canvas(image: Size, size: int) -> Size:
    """The square, the wide or the tall canvas: the first that holds an image which was resized for `size`."""
    short, long = extent_of([(size, round(size * LONGEST))])
    return (long if image[0] > short else short), (long if image[1] > short else short)


def lay_out(pictures: Sequence[np.ndarray], canvas: Size) -> np.ndarray:
    """A uint8 batch with each picture in the top left corner of a grey canvas."""
    batch = np.empty((len(pictures), canvas[1], canvas[0], 3), np.uint8)
    # Whole rows are copied far more quickly than single pixels.
    batch[:] = np.tile(np.array(GREY, np.uint8), (canvas[0], 1))
    for place, picture in zip(batch, pictures, strict=True):
        place[: picture.shape[0], : picture.shape[1]] = picture
    return batch


def run_within(network: keras.Model, images: Tensor, extents: Tensor) -> dict[str, Tensor]:
    """The maps that a network gives for each image's extent alone. Their cells beyond it mean nothing.

    Args:
        network: a fully convolutional model, as `rewrite` gives it.
        images: a batch on a canvas.
        extents: (batch, 2) integers: widths and heights. Unless XLA compiles this, all must be equal.
    """
    if not is_for_xla():
        return network(ops.cast(images[:, : extents[0, 1], : extents[0, 0]], "float32"))
    _, height, width, _ = ops.shape(images)

    def visit(call: Call, sources: list[Tensor]) -> list[Tensor]:
        if _pads_with_zeros(call.operation):
            (x,) = sources
            rows = _is_within(extents[:, 1], height, ops.shape(x)[1])
            columns = _is_within(extents[:, 0], width, ops.shape(x)[2])
            sources = [x * ops.cast(rows[:, :, None, None] & columns[:, None, :, None], x.dtype)]
        return repeat_call(call, call.operation, sources)

    return keras.tree.pack_sequence_as(network.output, walk(network, [ops.cast(images, "float32")], visit))


def _pads_with_zeros(layer: object) -> bool:
    """Whether a layer reads beyond the edge of its input. Pools follow a ReLU, so zero serves as their padding too."""
    if isinstance(layer, layers.Conv2D | RewrittenConv) and tuple(layer.kernel_size) == (1, 1):
        return False
    return isinstance(layer, layers.ZeroPadding2D) or getattr(layer, "padding", None) == "same"


def _is_within(extents: Tensor, pixels: Tensor, cells: Tensor) -> Tensor:
    """Along one axis, on which the canvas has `pixels` and a map has `cells`: which cells each extent would have."""
    # A pool without padding makes a map one cell short. Rounding up gives the same margin with and without that.
    margins = ((pixels - extents) * cells + pixels - 1) // pixels
    return ops.arange(cells, dtype="int32") < (cells - margins)[:, None]
