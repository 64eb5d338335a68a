"""keras-yolo3's text file: on each line an image's path, and then `x1,y1,x2,y2,class` for each of its objects."""

import re
from pathlib import Path

from resnet_keras.detection.data.records import Box, Record, numbers, read_lines
from resnet_keras.utils.errors import AnnotationError
from resnet_keras.utils.images import SUFFIXES

_LINE = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, SUFFIXES))}))(\s.*)?", re.IGNORECASE)


def recognises(content: bytes) -> bool:
    return bool(re.search(rb"\.[A-Za-z]{3,4}[ \t]+(-?[\d.]+, ?){4}\d+(\s|$)", content))


def read(path: Path) -> list[Record]:
    records: list[Record] = []
    for where, line in read_lines(path):
        if not (parts := _LINE.fullmatch(line)):
            if records or re.search(r"\d,\d", line):
                raise AnnotationError(f"{where}: expected an image's path, and then x1,y1,x2,y2,class for each object")
            continue  # This is a title.
        records.append(record := Record(path, where, parts[1], has_class_numbers=True))
        for text in (parts[2] or "").replace(", ", ",").split():
            *corners, number = text.split(",")
            if len(corners) != 4 or not number.isdecimal():
                raise AnnotationError(f"{where}: expected x1,y1,x2,y2 and a class's number, but found {text}")
            record.boxes.append(Box(numbers(corners, where), str(int(number))))
    return records
