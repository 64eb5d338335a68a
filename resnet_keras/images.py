"""From photos as people have them to the arrays that a network takes: find, decode, resize."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageOps

from resnet_keras.errors import ImageError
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
        path = Path(images).expanduser()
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
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        yield from (Path(parent, n) for n in names if not n.startswith(".") and Path(n).suffix.lower() in SUFFIXES)


def decode(source: Source, at_least: int | None = None) -> Image.Image:
    """An upright 8-bit RGB image. A JPEG may be decoded at a fraction of its size, down to `at_least` pixels a side."""
    if isinstance(source, np.ndarray):
        pixels = as_bytes(source, (1, 3, 4))
        return _to_rgb(Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels))
    with _readable():
        if isinstance(source, Image.Image):
            return _to_rgb(ImageOps.exif_transpose(source))
        with Image.open(source) as image:
            if at_least:
                image.draft(None, (at_least, at_least))
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)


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


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        deep = image.mode != "F" and (image.mode != "I" or values.max() > 255)
        image = Image.fromarray(as_bytes(values.astype(np.uint16) if deep else values, (1,))[..., 0])
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def as_bytes(array: np.ndarray, channels: tuple[int, ...]) -> np.ndarray:
    """Check that an array is an image in 0..255, and return it as uint8 (height, width, channels)."""
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or array.shape[-1] not in channels or not array.size:
        if array.ndim == 3 and array.shape[0] in channels:
            raise ImageError(f"an array of shape {array.shape} looks channels first: use np.moveaxis(image, -3, -1)")
        raise ImageError(f"an image array is (height, width, {' or '.join(map(str, channels))}), not {array.shape}")
    if array.dtype == np.uint8:
        return array
    if array.dtype == np.uint16 and array.max() > 255:
        array = array / 257
    low, high = float(array.min()), float(array.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        raise ImageError("the array holds NaN or infinity")
    span = f"the array's values run from {low:.3g} to {high:.3g}"
    if low < -0.1 * high:  # resampling may overshoot a little
        raise ImageError(f"{span}, as after preprocess_input: pass RGB in 0..255, which the model normalises itself")
    if array.dtype.kind not in "iu" and 0 < high <= 3:
        raise ImageError(f"{span}, as if scaled to 0..1: pass RGB in 0..255")
    if high > 300:
        raise ImageError(f"{span}: pass RGB in 0..255, or uint16 for 16-bit images")
    return np.rint(np.clip(array, 0, 255)).astype(np.uint8)


def prepare(source: Source, pixels: Pixels, shape: tuple[int, int, int]) -> np.ndarray:
    """The uint8 array of `shape` that evaluation would make of an image: resized, then cropped to its centre."""
    height, width, channels = shape
    if channels in (1, 3):
        image = decode(source, at_least=3 * math.floor(max(height, width) / pixels.crop))
        bands = [image.convert("L") if channels == 1 else image]
    elif isinstance(source, np.ndarray):
        bands = [Image.fromarray(band) for band in np.moveaxis(as_bytes(source, (channels,)), -1, 0)]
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
    return shape[1] or pixels.size, shape[2] or pixels.size, shape[3]


def name_of(source: Source, index: int) -> str:
    return str(source) if isinstance(source, Path) else f"image {index}"


def all_or_error(sources: list[Source], results: Iterable[T | ImageError]) -> list[T]:
    """Finish every image, and only then raise for those that failed."""
    finished = list(results)
    failures = [f"{name_of(sources[i], i)}: {r}" for i, r in enumerate(finished) if isinstance(r, ImageError)]
    if failures:
        more = f"; and {len(failures) - 5} more" if len(failures) > 5 else ""
        error = ImageError("; ".join(failures[:5]) + more)
        error.results = [None if isinstance(result, ImageError) else result for result in finished]
        raise error
    return [result for result in finished if not isinstance(result, ImageError)]
