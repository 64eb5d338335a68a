"""YOLO: a text file for each image, with a class's number and then fractions of the image on each line."""

import re
from pathlib import Path

from resnet_keras.detection.data.outlines import around_points, from_centre
from resnet_keras.detection.data.records import Box, Record, numbers, read_lines
from resnet_keras.utils.errors import AnnotationError

_FRACTION = rb"-?([01]?[.,]\d+|[01]|[\d.]+e-?\d+)"
_LINE = re.compile(rb"\W{0,5}\d+(\.0*)?([ \t,;]+%b){4}(?!\d)" % _FRACTION, re.IGNORECASE)


def recognises(content: bytes) -> bool:
    return bool(_LINE.match(content.lstrip()))


def read(path: Path, has_keypoints: bool = False) -> list[Record]:
    """`has_keypoints` says that a line's further numbers are no polygon."""
    record = Record(path, str(path), path.stem, path.stem, in_fractions=True, has_class_numbers=True)
    for where, line in read_lines(path):
        # Where nothing else separates the numbers, commas do. Otherwise a comma within one is its decimal mark.
        fields = [field.strip(",").replace(",", ".") for field in line.replace(";", " ").split() if field != ","]
        number, *values = numbers(fields if len(fields) > 1 else line.strip(",").split(","), where)
        values = values[:4] if has_keypoints else values
        if not number.is_integer() or number < 0 or len(values) < 4 or len(values) % 2:
            raise AnnotationError(
                f"{where}: expected a class's number and then centre x, centre y, width and height, or a polygon's "
                f"points, but found {line[:80]!r}"
            )
        if max(values) > 1.5:
            raise AnnotationError(f"{where}: YOLO's numbers are fractions of the image, but here is {max(values):g}")
        is_polygon = len(values) > 4
        corners = (
            around_points(list(zip(values[::2], values[1::2], strict=True))) if is_polygon else from_centre(*values)
        )
        record.boxes.append(Box(corners, str(int(number))))
    return [record]
