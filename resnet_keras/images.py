"""From photos as people have them to the arrays that a network takes: find, decode, resize."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageOps

from resnet_keras.bit_depth import Range, deep_to_bytes, is_deep, scale_to_bytes
from resnet_keras.errors import ImageError
from resnet_keras.files import as_path, files_below
from resnet_keras.pixel_watch import sign_of_normalising
from resnet_keras.variants import Pixels

T = TypeVar("T")
Source = Path | Image.Image | np.ndarray
SUFFIXES = {
    ".avif",
    ".bmp",
    ".gif",
    ".heic",
    ".jfif",
    ".jpe",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}


def list_images(images: Any) -> list[Source]:
    """One entry per image in a path, folder, PIL image, array, batch, or list of these. Folders go in name order."""
    if isinstance(images, str | os.PathLike):
        path = as_path(images)
        if not path.is_dir():
            return [path]
        if not (found := sorted(image_files(path))):
            raise ImageError(f"there are no images in {path}")
        return list(found)
    if isinstance(images, Image.Image):
        return [images]
    if hasattr(images, "shape"):
        array = np.asarray(images)
        return list(array) if array.ndim == 4 else [array]
    if isinstance(images, bytes) or not hasattr(images, "__iter__"):
        raise TypeError(f"expected paths, PIL images or arrays, not {type(images).__name__}")
    return [source for entry in images for source in list_images(entry)]


def image_files(folder: Path) -> Iterator[Path]:
    """The images in a folder and below it, leaving out hidden files and folders."""
    return (path for path in files_below(folder) if path.suffix.lower() in SUFFIXES)


def decode(source: Source, at_least: int | None = None, value_range: Range | None = None) -> Image.Image:
    """An upright 8-bit RGB image.

    Args:
        source: a path, a PIL image or an array.
        at_least: lets a JPEG be decoded at a fraction of its size, down to this many pixels a side.
        value_range: the values of black and white in anything but an 8-bit image.
    """
    if isinstance(source, np.ndarray):
        return _from_array(as_bytes(source, (1, 3, 4), value_range))
    with _readable(), nullcontext(source) if isinstance(source, Image.Image) else Image.open(source) as image:
        if is_deep(image):
            return _from_array(deep_to_bytes(image, value_range))
        if image is source:
            return _to_rgb(ImageOps.exif_transpose(image))
        if at_least:
            image.draft(None, (at_least, at_least))
        ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image)


def check_depth(path: Path, value_range: Range | None) -> None:
    """Raise the ImageError that `decode` would for a deep image. Of any other image, only the header is read."""
    with _readable(), Image.open(path) as image:
        if is_deep(image):
            deep_to_bytes(image, value_range)


def upright_size(path: Any) -> tuple[int, int]:
    """The width and height of what `decode` gives, having checked cheaply that all of the file decodes."""
    with _readable(), Image.open(path) as image:
        width, height = image.size
        image.draft(None, (1, 1))
        image.load()
        turned = image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        return (height, width) if turned else (width, height)


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except Image.UnidentifiedImageError:
        raise ImageError("it is not in an image format that Pillow reads") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ImageError(getattr(error, "strerror", None) or str(error)) from error


def _from_array(pixels: np.ndarray) -> Image.Image:
    is_gray = pixels.ndim == 3 and pixels.shape[-1] == 1
    return _to_rgb(Image.fromarray(pixels[..., 0] if is_gray else pixels))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def as_bytes(array: np.ndarray, channels: tuple[int, ...], value_range: Range | None = None) -> np.ndarray:
    """Check that an array is an image in 0..255 or on `value_range`. Returns uint8 (height, width, channels)."""
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or array.shape[-1] not in channels or not array.size:
        if array.ndim == 3 and array.shape[0] in channels:
            raise ImageError(f"an array of shape {array.shape} looks channels first: use np.moveaxis(image, -3, -1)")
        raise ImageError(f"an image array is (height, width, {' or '.join(map(str, channels))}), not {array.shape}")
    if array.dtype == np.uint8:
        return array
    if value_range or array.dtype == np.uint16:
        return scale_to_bytes(array, value_range)
    if not np.isfinite(array).all():
        raise ImageError("the array holds NaN or infinity")
    if sign := sign_of_normalising(array):
        raise ImageError(f"the array's values {sign}: pass RGB in 0..255, or state its value_range")
    if array.max() > 300:
        raise ImageError(f"the array's values reach {array.max():g}: pass RGB in 0..255, or state its value_range")
    return np.rint(np.clip(array, 0, 255)).astype(np.uint8)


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
    if image.width * rows <= image.height * columns:
        rows = columns * image.height // image.width
    else:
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


@contextmanager
def named(path: Path) -> Iterator[None]:
    """Put the image's path in front of an ImageError that is raised in this block."""
    try:
        yield
    except ImageError as error:
        raise ImageError(f"cannot read {path}: {error}") from error


def name_of(source: Source, index: int) -> str:
    return str(source) if isinstance(source, Path) else f"image {index}"


def all_or_error(sources: Sequence[Source], results: Iterable[T | ImageError]) -> list[T]:
    """Finish every image, and only then raise for those that failed."""
    finished = list(results)
    failures = [f"{name_of(sources[i], i)}: {r}" for i, r in enumerate(finished) if isinstance(r, ImageError)]
    if failures:
        more = f"; and {len(failures) - 5} more" if len(failures) > 5 else ""
        error = ImageError("; ".join(failures[:5]) + more)
        error.results = [None if isinstance(result, ImageError) else result for result in finished]
        raise error
    return [result for result in finished if not isinstance(result, ImageError)]
