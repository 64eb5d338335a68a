"""The VGG Image Annotator, versions 1 and 2: one JSON file, either its export or its project."""

import math
from pathlib import Path
from typing import Any

from resnet_keras.detection.data import outlines
from resnet_keras.detection.data.formats.columns import columns_in
from resnet_keras.detection.data.records import Box, Record, label_of, laid_out_as, numbers, read_json
from resnet_keras.utils.errors import AnnotationError

_ONLY_CLASS = "object"  # for a file in which no region has an attribute


def recognises(content: bytes) -> bool:
    return b'"regions"' in content and b'"filename"' in content


def read(path: Path) -> list[Record]:
    document = read_json(path)
    with laid_out_as("VIA", path):
        images = _items(document.get("_via_img_metadata", document) if isinstance(document, dict) else document)
        regions = [_items(image["regions"]) for image in images]
        attribute = _class_attribute([region["region_attributes"] for own in regions for region in own], path)

    records = []
    for number, (image, own) in enumerate(zip(images, regions, strict=True), 1):
        with laid_out_as("VIA", where := f"{path}, image {number}"):
            records.append(record := Record(path, where, image["filename"]))
            for region in own:
                if region["shape_attributes"]["name"] != "point":
                    label = _label(region["region_attributes"].get(attribute), where) if attribute else _ONLY_CLASS
                    record.boxes.append(Box(_corners(region["shape_attributes"], where), label))
    return records


def _items(collection: Any) -> list[Any]:
    """VIA's versions differ in whether they write a list or number the items in an object."""
    return list(collection.values() if isinstance(collection, dict) else collection)


def _class_attribute(attributes: list[dict[str, Any]], path: Path) -> str | None:
    """Users name the attributes themselves. The class is in the only one, or in the only one with a usual name."""
    names = sorted({name for own in attributes for name, value in own.items() if value not in ("", {})})
    likely = names if len(names) < 2 else [name for name in names if "class" in columns_in([name])]
    if "class" in likely:
        return "class"
    if names and len(likely) != 1:
        raise AnnotationError(f"{path}: any of {', '.join(names)} could hold the class: call that attribute class")
    return likely[0] if likely else None


def _label(value: Any, where: str) -> str:
    if isinstance(value, dict):  # These are checkboxes.
        ticked = [name for name, is_ticked in value.items() if is_ticked]
        if len(ticked) > 1:
            raise AnnotationError(f"{where}: a region has several classes, {' and '.join(ticked)}: leave it one")
        value = ticked[0] if ticked else None
    return label_of(value, where)


def _corners(shape: dict[str, Any], where: str) -> list[float]:
    def values(*names: str) -> list[float]:
        return numbers([shape[name] for name in names], where)

    match shape["name"]:
        case "rect":
            return outlines.from_corner(*values("x", "y", "width", "height"))
        case "circle":
            return outlines.around_ellipse(*values("cx", "cy", "r", "r"))
        case "ellipse":
            x, y, across, down = values("cx", "cy", "rx", "ry")
            return outlines.around_ellipse(x, y, across, down, math.degrees(shape.get("theta", 0)))
        case "polygon" | "polyline":
            points = zip(numbers(shape["all_points_x"], where), numbers(shape["all_points_y"], where), strict=True)
            return outlines.around_points(list(points))
    raise AnnotationError(f"{where}: VIA has no shape called {shape['name']!r}")
