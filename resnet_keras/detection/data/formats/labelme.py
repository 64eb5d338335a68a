"""LabelMe: a JSON file for each image."""

import math
from pathlib import Path

from resnet_keras.detection.data.outlines import around_ellipse, around_points
from resnet_keras.detection.data.records import Box, Record, is_set, label_of, laid_out_as, numbers, read_json, size_of


def recognises(content: bytes) -> bool:
    return b'"shapes"' in content and b'"imagePath"' in content


def read(path: Path) -> list[Record]:
    document = read_json(path)
    with laid_out_as("LabelMe", path):
        size = size_of(document.get("imageWidth"), document.get("imageHeight"), str(path))
        record, shapes = Record(path, str(path), document["imagePath"], path.stem, size=size), list(document["shapes"])

    # Shapes of one class in one group are the parts of one object, which something in front of it divides.
    objects: dict[object, Box] = {}
    for number, shape in enumerate(shapes, 1):
        with laid_out_as("LabelMe", where := f"{path}, shape {number}"):
            if shape.get("shape_type") in ("point", "points"):
                continue
            label, points = label_of(shape["label"], where), [numbers(point, where) for point in shape["points"]]
            if shape.get("shape_type") == "circle":
                radius = math.dist(*points)
                corners = around_ellipse(points[0][0], points[0][1], radius, radius)
            else:
                corners = around_points(points)
            is_part = shape.get("group_id") is not None and shape.get("shape_type") != "rectangle"
            key = (label, shape["group_id"]) if is_part else number
            if key in objects:
                corners = around_points([part[i : i + 2] for part in (corners, objects[key].corners) for i in (0, 2)])
            objects[key] = Box(corners, label, is_set(shape.get("difficult")))
    record.boxes = list(objects.values())
    return [record]
