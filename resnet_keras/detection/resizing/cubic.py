"""The cubic resizing of OpenCV and of Pillow, in operations that every runtime has.

The two differ visibly. Each is met but for rounding: under one value in a thousand is a level or two off.
"""

from typing import NamedTuple

from keras import ops

from resnet_keras.network.base import Tensor


class Cubic(NamedTuple):
    """A library's way of cubic interpolation.

    Attributes:
        name: for the user of an export.
        slope: that of the kernel, one pixel from its middle.
        smooths: whether the kernel widens for an image that shrinks.
        repeats_border: whether the last pixel stands in for those beyond it. Otherwise they are left out.
        rounds_between: whether the values become bytes again between the width and the height.
    """

    name: str
    slope: float
    smooths: bool
    repeats_border: bool
    rounds_between: bool


OPENCV = Cubic("OpenCV's INTER_CUBIC", -0.75, smooths=False, repeats_border=True, rounds_between=False)
PILLOW = Cubic("Pillow's BICUBIC", -0.5, smooths=True, repeats_border=False, rounds_between=True)


def resized(image: Tensor, size: Tensor, cubic: Cubic) -> Tensor:
    """An image of (height, width, 3) in 0..255 at a new int32 (width, height), as whole numbers in float32."""
    image = _with_length(image, 1, size[0], cubic)
    return _as_bytes(_with_length(_as_bytes(image) if cubic.rounds_between else image, 0, size[1], cubic))


def _as_bytes(image: Tensor) -> Tensor:
    return ops.clip(ops.floor(image + 0.5), 0.0, 255.0)


def _with_length(image: Tensor, axis: int, count: Tensor, cubic: Cubic) -> Tensor:
    """Each of `count` new lines is a weighted mean of the old ones near it."""
    lines = ops.shape(image)[axis]
    # Lengths are in a unit that makes the middle of every line, old or new, a whole number.
    old_step, new_step = 2 * count, 2 * lines
    reach = ops.maximum(old_step, new_step) if cubic.smooths else old_step  # The kernel ends at twice this distance.
    middles = ops.expand_dims(ops.arange(count, dtype="int32") * new_step + lines, 1)
    each_side = (2 * reach + old_step - 1) // old_step
    last_before = (middles + count) // old_step - 1
    near = last_before + 1 - each_side + ops.arange(2 * each_side, dtype="int32")

    distances = ops.cast(ops.abs(near * old_step + count - middles), "float32") / ops.cast(reach, "float32")
    weights = _kernel(distances, cubic.slope)
    if not cubic.repeats_border:
        weights *= ops.cast((near >= 0) & (near < lines), "float32")
    weights /= ops.sum(weights, axis=1, keepdims=True)
    values = ops.cast(ops.take(image, ops.minimum(ops.maximum(near, 0), lines - 1), axis=axis), "float32")
    return ops.sum(values * ops.expand_dims(weights, 2 if axis else (2, 3)), axis=axis + 1)


def _kernel(distances: Tensor, slope: float) -> Tensor:
    """Keys's cubic. Each of its two pieces is zero where the other one applies."""
    inner, outer = ops.minimum(distances, 1.0), ops.clip(distances, 1.0, 2.0)
    return ((slope + 2) * inner - slope - 3) * inner * inner + 1 + slope * (outer - 1) * ops.square(outer - 2)
