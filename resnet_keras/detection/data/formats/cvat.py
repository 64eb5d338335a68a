"""CVAT for images: one XML file."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from resnet_keras.detection.data import outlines
from resnet_keras.detection.data.records import Box, Record, label_of, laid_out_as, numbers, read_xml, size_of
from resnet_keras.utils.errors import AnnotationError

_WITHOUT_AREA = ("tag", "points", "skeleton")


def recognises(content: bytes) -> bool:
    return bool(re.search(rb"<annotations[\s>]", content[:1000], re.IGNORECASE))


def read(path: Path) -> list[Record]:
    root, records = read_xml(path), []
    if root.find("track") is not None:
        raise AnnotationError(f"{path} holds a video's tracks: export it as CVAT for images")
    for number, image in enumerate(root.findall("image"), 1):
        with laid_out_as("CVAT", where := f"{path}, image {number}"):
            size = size_of(image.get("width"), image.get("height"), where)
            record = Record(path, where, image.attrib["name"], size=size, split=image.get("subset"))
            shapes = (shape for shape in image if shape.tag not in _WITHOUT_AREA)
            record.boxes = [Box(_corners(shape, where), label_of(shape.get("label"), where)) for shape in shapes]
        records.append(record)
    return records


def _corners(shape: Element, where: str) -> list[float]:
    def values(*names: str) -> list[float]:
        return numbers([shape.attrib[name] for name in names], where)

    (angle,) = numbers([shape.get("rotation", 0)], where)
    match shape.tag:
        case "box":
            x1, y1, x2, y2 = values("xtl", "ytl", "xbr", "ybr")
            return outlines.around_rectangle([x1, y1, x2, y2], angle, pivot=((x1 + x2) / 2, (y1 + y2) / 2))
        case "polygon" | "polyline":
            return outlines.around_points([numbers(xy.split(","), where) for xy in shape.attrib["points"].split(";")])
        case "ellipse":
            x, y, across, down = values("cx", "cy", "rx", "ry")
            return outlines.around_ellipse(x, y, across, down, angle)
        case "mask":
            return outlines.from_corner(*values("left", "top", "width", "height"))
    raise AnnotationError(f"{where}: a <{shape.tag}> cannot be read as a box")
