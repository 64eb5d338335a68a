"""From images of more than 8 bits to 0..255, on a scale that never depends on what an image shows."""

from typing import Any

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin

from resnet_keras.utils.errors import ImageError

Range = tuple[float, float]  # the values of black and white

_FULL_16_BITS = (0, 65535)
_LARGEST_14_BIT = 16383
_STATE_IT = "State the values of black and white, as value_range=(0, 4095) or --value-range 0 4095"
# Pillow keeps only the high byte of 16-bit colour. Told that the bytes lie the other way round, it gives the low one.
_OTHER_BYTE_ORDER = {
    f"{mode};16{order}": f"{mode};16{other}"
    for mode in ("RGB", "RGBA", "RGBX")
    for order, other in (("B", "L"), ("L", "B"), ("N", "B"))
}


def is_deep(image: Image.Image) -> bool:
    """Whether an image that is not yet loaded holds anything but unsigned 8-bit values."""
    return image.mode.startswith(("I", "F")) or _is_signed_tiff(image) or _raw_mode(image) in _OTHER_BYTE_ORDER


def deep_to_bytes(image: Image.Image, stated: Range | None) -> np.ndarray:
    """A deep image, upright and as uint8. It is read on the `stated` range, else on the one that it records."""
    largest, is_colour = _recorded_maximum(image), _raw_mode(image) in _OTHER_BYTE_ORDER
    is_signed, is_ppm = _is_signed_tiff(image), image.format == "PPM" and image.mode == "I"
    values = np.asarray(ImageOps.exif_transpose(image))
    if is_colour:
        values = values.astype(np.uint16) * 256 + _low_bytes(image)
    elif is_ppm:  # Pillow has stretched the file's values to 16 bits.
        values = np.rint(values * ((largest or 65535) / 65535)).astype(np.uint16)
    elif is_signed and values.dtype == np.uint8:
        values = values.view(np.int8)

    value_range = stated or ((0, largest) if largest and not is_signed else None)
    if value_range is None and values.dtype.kind != "u":
        # Floats and signed integers have no range of their own, so they are taken only if they are plain pixels.
        low, high = values.min(), values.max()
        if not (0 <= low <= high <= 255) or (values.dtype.kind == "f" and 0 < high <= 3):
            kind = "floating-point" if values.dtype.kind == "f" else "signed"
            raise ImageError(f"it holds {kind} values from {low:g} to {high:g}, and records no range. {_STATE_IT}")
        value_range = (0, 255)
    scaled = scale_to_bytes(values, value_range)
    # Some scanners store white as zero, which Pillow undoes only in 8-bit images.
    zero_is_white = getattr(image, "tag_v2", {}).get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0
    return 255 - scaled if zero_is_white else scaled


def scale_to_bytes(values: np.ndarray, value_range: Range | None) -> np.ndarray:
    """Map a range to 0..255, and clip what lies outside. Without a range, the values must be 16-bit ones."""
    if not np.isfinite(values).all():
        raise ImageError("it holds NaN or infinity")
    if values.ndim == 3 and values.shape[-1] == 4 and values.dtype == np.uint16 and (values[..., 3] == 65535).all():
        values = values[..., :3]  # An opaque alpha channel is on the full scale, whatever the colours are on.
    black, white = value_range or _range_of_16_bits(values)
    names_a_depth = black == 0 and white > 255 and np.log2(white + 1).is_integer()
    if names_a_depth and (values > white).mean() > 0.01:
        raise ImageError(f"its values reach {values.max():g}, so it is not on the range 0..{white:g}. {_STATE_IT}")
    scaled = (values.astype(np.float32) - black) * np.float32(255 / (white - black))
    return np.rint(np.clip(scaled, 0, 255)).astype(np.uint8)


def _range_of_16_bits(values: np.ndarray) -> Range:
    """Cameras store 10, 12 or 14 bits in 16. Only the use of the top two bits rules those out."""
    # A few hot pixels, or saturated lettering, do not count.
    uses_top_bits = ((values > _LARGEST_14_BIT) & (values < 65535)).mean() > 0.001
    is_stretched_8_bit = not (values % 257).any()
    if not (uses_top_bits or is_stretched_8_bit):
        raise ImageError(
            f"it is stored in 16 bits, but its values reach only about {np.quantile(values, 0.999):.0f}: it may be "
            f"a dark 16-bit image, or one of 8 to 14 bits, and nothing records which. {_STATE_IT}"
        )
    return _FULL_16_BITS


def _recorded_maximum(image: Image.Image) -> int | None:
    """The value of white, where a file records fewer bits than it stores."""
    tiles = getattr(image, "tile", ())
    if image.format == "PPM" and tiles and tiles[0][0].startswith("ppm"):
        return tiles[0][3][-1] if tiles[0][3][-1] < 65535 else None
    tags = getattr(image, "tag_v2", {})
    bits = np.max(tags.get(TiffImagePlugin.BITSPERSAMPLE, 16))
    # Some writers put each image's own maximum in MaxSampleValue, so it counts only if it names a depth.
    candidates = (2 ** int(bits) - 1, int(np.max(tags.get(281, 0))))
    return next((value for value in candidates if value in (1023, 4095, 16383)), None)


def _is_signed_tiff(image: Image.Image) -> bool:
    return bool(np.max(getattr(image, "tag_v2", {}).get(TiffImagePlugin.SAMPLEFORMAT, 1)) == 2)


def _raw_mode(image: Any) -> object:
    """Pillow's name for how the pixels lie in a file that can be opened again."""
    if not (getattr(image, "tile", None) and image.format in ("PNG", "TIFF") and image.filename):
        return None
    arguments = image.tile[0][3]
    return arguments if isinstance(arguments, str) else arguments[0]


def _low_bytes(image: Any) -> np.ndarray:
    with Image.open(image.filename) as opened:
        again: Any = opened
        other = _OTHER_BYTE_ORDER[str(_raw_mode(again))]
        again.tile = [
            tile._replace(args=other if isinstance(tile.args, str) else (other, *tile.args[1:])) for tile in again.tile
        ]
        return np.asarray(ImageOps.exif_transpose(again))
