"""COCO JSON."""

from pathlib import Path

from resnet_keras.detection.data.outlines import from_corner
from resnet_keras.detection.data.records import Box, Record, is_set, label_of, laid_out_as, numbers, read_json, size_of
from resnet_keras.utils.errors import AnnotationError


def recognises(content: bytes) -> bool:
    return b'"images"' in content and b'"file_name"' in content


def read(path: Path) -> list[Record]:
    document = read_json(path)
    with laid_out_as("COCO", path):
        names = {str(category["id"]): category["name"] for category in document["categories"]}
        images, objects = list(document["images"]), list(document["annotations"])

    records: dict[str, Record] = {}
    for number, image in enumerate(images, 1):
        with laid_out_as("COCO", where := f"{path}, image {number}"):
            if str(image["id"]) in records:
                raise AnnotationError(f"{where}: the id {image['id']} is used twice")
            size = size_of(image.get("width"), image.get("height"), where)
            records[str(image["id"])] = Record(path, where, image["file_name"], size=size)
    for number, item in enumerate(objects, 1):
        with laid_out_as("COCO", where := f"{path}, annotation {number}"):
            label, crowd = label_of(names[str(item["category_id"])], where), is_set(item.get("iscrowd"))
            difficult = crowd or is_set(item.get("ignore")) or is_set(item.get("difficult"))
            corners = from_corner(*numbers(item["bbox"], where))
            records[str(item["image_id"])].boxes.append(Box(corners, label, difficult, crowd))
    return list(records.values())
