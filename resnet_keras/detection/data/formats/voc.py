"""Pascal VOC: an XML file for each image."""

import re
from pathlib import Path

from resnet_keras.detection.data.records import Box, Record, is_set, label_of, numbers, read_xml, size_of
from resnet_keras.utils.errors import AnnotationError

_FIRST_TAG = re.compile(rb"<(?:\w+:)?(\w+)")


def recognises(content: bytes) -> bool:
    """Content in which no tag shows counts too, so that the parser can say what it is."""
    tag = _FIRST_TAG.search(content)
    return bool(content) if tag is None else tag[1].lower() == b"annotation"


def read(path: Path) -> list[Record]:
    root = read_xml(path)
    if root.tag != "annotation":
        raise AnnotationError(f"{path}: it starts with <{root.tag}>, not Pascal VOC's <annotation>")
    size = size_of(root.findtext("size/width"), root.findtext("size/height"), f"{path}, <size>")
    record = Record(path, str(path), (root.findtext("filename") or "").strip() or path.stem, path.stem, size=size)
    for number, item in enumerate(root.findall("object"), 1):
        where = f"{path}, object {number}"
        corners = numbers([item.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")], where)
        record.boxes.append(Box(corners, label_of(item.findtext("name"), where), is_set(item.findtext("difficult"))))
    return [record]
