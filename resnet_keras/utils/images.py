"""Finding and decoding photos as people have them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from resnet_keras.utils.bit_depth import Range, deep_to_bytes, is_deep, scale_to_bytes
from resnet_keras.utils.errors import ImageError
from resnet_keras.utils.files import as_path, files_below
from resnet_keras.utils.pixel_watch import sign_of_normalising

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
    """One entry for each image, in the order in which `classify`, `embed` and `detect` give their results.

    Args:
        images: a path, a folder, a PIL image, an array, a batch of arrays, or a list of these. A folder is searched
            at any depth, and its images come in name order.
    """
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


@contextmanager
def named(path: Path) -> Iterator[None]:
    """Put the image's path in front of an ImageError that is raised in this block."""
    try:
        yield
    except ImageError as error:
        raise ImageError(f"cannot read {path}: {error}") from error


def _describe(source: Source, index: int) -> str:
    return str(source) if isinstance(source, Path) else f"image {index}"


def all_or_error[T](sources: Sequence[Source], results: Iterable[T | ImageError]) -> list[T]:
    """Finish every image, and only then raise for those that failed."""
    finished = list(results)
    failures = [f"{_describe(sources[i], i)}: {r}" for i, r in enumerate(finished) if isinstance(r, ImageError)]
    if failures:
        more = f"; and {len(failures) - 5} more" if len(failures) > 5 else ""
        error = ImageError("; ".join(failures[:5]) + more)
        error.results = [None if isinstance(result, ImageError) else result for result in finished]
        raise error
    return [result for result in finished if not isinstance(result, ImageError)]
