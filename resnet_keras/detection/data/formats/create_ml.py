"""Create ML's JSON, as labelImg writes it for each image and Roboflow for each split. A box is given by its centre."""

from pathlib import Path

from resnet_keras.detection.data.outlines import from_centre
from resnet_keras.detection.data.records import Box, Record, label_of, laid_out_as, numbers, read_json


def recognises(content: bytes) -> bool:
    is_list = content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    return is_list and b'"annotations"' in content and b'"image"' in content and b'"data"' not in content


def read(path: Path) -> list[Record]:
    records = []
    for number, image in enumerate(read_json(path), 1):
        with laid_out_as("Create ML", where := f"{path}, image {number}"):
            records.append(record := Record(path, where, image["image"]))
            for item in image["annotations"]:
                values = numbers([item["coordinates"][key] for key in ("x", "y", "width", "height")], where)
                record.boxes.append(Box(from_centre(*values), label_of(item["label"], where)))
    return records
