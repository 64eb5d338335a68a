"""Resizing and cropping an image as a network's weights were evaluated."""

import math
from typing import Any

import numpy as np
from PIL import Image

from resnet_keras.utils.errors import ImageError
from resnet_keras.utils.images import Source, as_bytes, decode
from resnet_keras.utils.pixels import Pixels


def prepare(source: Source, pixels: Pixels, shape: tuple[int, int, int]) -> np.ndarray:
    """The uint8 array of `shape` that evaluation would make of an image: resized, then cropped to its centre."""
    height, width, channels = shape
    if channels in (1, 3):
        image = decode(source, 3 * math.floor(max(height, width) / pixels.crop), pixels.value_range)
        bands = [image.convert("L") if channels == 1 else image]
    elif isinstance(source, np.ndarray):
        bands = [
            Image.fromarray(band) for band in np.moveaxis(as_bytes(source, (channels,), pixels.value_range), -1, 0)
        ]
    else:
        raise ImageError(f"the model takes {channels} channels: pass arrays of (height, width, {channels})")
    return np.dstack([np.asarray(_centre(band, pixels, height, width)) for band in bands])


def _centre(image: Image.Image, pixels: Pixels, height: int, width: int) -> Image.Image:
    # The rounding is torchvision's, with which the published accuracies were measured.
    rows, columns = math.floor(height / pixels.crop), math.floor(width / pixels.crop)
    is_tall = image.width * rows <= image.height * columns
    if is_tall and not pixels.squash:
        rows = columns * image.height // image.width
    elif not pixels.squash:
        columns = rows * image.width // image.height
    left, top = round((columns - width) / 2), round((rows - height) / 2)
    resample = Image.Resampling[pixels.interpolation.upper()]
    if rows * columns > 16 * height * width:  # a long strip: resize only the part that is kept
        x, y = image.width / columns, image.height / rows
        return image.resize((width, height), resample, (left * x, top * y, (left + width) * x, (top + height) * y))
    return image.resize((columns, rows), resample).crop((left, top, left + width, top + height))


def input_shape(shape: tuple[Any, ...], pixels: Pixels) -> tuple[int, int, int]:
    """The (height, width, channels) to prepare images at, for a model input of `shape`."""
    if len(shape) != 4:
        raise ValueError(f"the model's input is {shape}, not a batch of images")
    height, width = pixels.sides
    return shape[1] or height, shape[2] or width, shape[3]
