"""Label Studio: one file of tasks, exported as JSON or JSON-MIN."""

import re
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from resnet_keras.detection.data import outlines
from resnet_keras.detection.data.records import Box, Record, label_of, laid_out_as, numbers, read_json
from resnet_keras.utils.errors import AnnotationError
from resnet_keras.utils.images import SUFFIXES

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
Region = dict[str, Any]  # a shape in percent of the image, with its classes and the image's size


def recognises(content: bytes) -> bool:
    return b'"original_width"' in content


def read(path: Path) -> list[Record]:
    document, records = read_json(path), []
    for number, task in enumerate(document if isinstance(document, list) else [document], 1):
        with laid_out_as("Label Studio", where := f"{path}, task {number}"):
            stated, regions = _image_of(task.get("data", task), where), _regions(task, where)
            # An upload gets a prefix, which the user's own copy of the image lacks.
            original_name = _UPLOAD_PREFIX.sub("", PurePosixPath(stated).name)
            records.append(record := Record(path, where, stated, original_name, is_labelled=regions is not None))
            for region in regions or ():
                record.size = tuple(numbers([region["original_width"], region["original_height"]], where))
                record.boxes.append(Box(_corners(region, record.size, where), _label(region, where)))
    return records


def _image_of(data: dict[str, Any], where: str) -> str:
    addresses = [urlsplit(value) for value in data.values() if isinstance(value, str)]
    paths = [parse_qs(address.query).get("d", [unquote(address.path)])[0] for address in addresses]
    images = [path for path in paths if PurePosixPath(path).suffix.lower() in SUFFIXES]
    if len(images) != 1:
        raise AnnotationError(f"{where}: expected the address of one image, but found {images or 'none'}")
    return images[0]


def _regions(task: dict[str, Any], where: str) -> list[Region] | None:
    """The shapes that have an area. None if the task was skipped, or nobody has come to it."""
    if "data" not in task:  # This is JSON-MIN.
        lists = (value for value in task.values() if isinstance(value, list))
        regions = [item for items in lists for item in items if isinstance(item, dict)]
        if not regions and task.get("annotation_id") is None:
            return None
    else:
        done = [one for one in task.get("annotations", task.get("completions", [])) if not one.get("was_cancelled")]
        done = [one for one in done if one.get("ground_truth")] or done
        if not done:
            return None
        if len(done) > 1:
            raise AnnotationError(f"{where} was labelled {len(done)} times: keep one, or mark it as the ground truth")
        # A shape and its class may be two results with one id.
        by_id: dict[object, Region] = {}
        for index, result in enumerate(done[0]["result"]):
            by_id.setdefault(result.get("id", index), {}).update(result | result.get("value", {}))
        regions = list(by_id.values())
    return [region for region in regions if region.keys() & {"height", "points", "radiusX", "rle"}]


def _label(region: Region, where: str) -> str:
    labels = [label for key, values in region.items() if key.endswith("labels") for label in values]
    if len(labels) > 1:
        raise AnnotationError(f"{where}: a region has several classes, {' and '.join(labels)}: leave it one")
    return label_of(labels[0] if labels else None, where)


def _corners(region: Region, size: tuple[float, ...], where: str) -> list[float]:
    def in_pixels(across: Any, down: Any) -> list[float]:
        return [percent * side / 100 for percent, side in zip(numbers([across, down], where), size, strict=True)]

    if "rle" in region:
        raise AnnotationError(f"{where}: a brushed mask cannot be read as a box")
    angle, angle_of_image = numbers([region.get("rotation") or 0, region.get("image_rotation") or 0], where)
    if angle_of_image:
        raise AnnotationError(f"{where}: the image was turned while it was labelled")
    if "points" in region:
        return outlines.around_points([in_pixels(*point) for point in region["points"]])
    x, y = in_pixels(region["x"], region["y"])
    if "radiusX" in region:
        across, down = in_pixels(region["radiusX"], region["radiusY"])
        return outlines.around_ellipse(x, y, across, down, angle)
    corners = outlines.from_corner(x, y, *in_pixels(region["width"], region["height"]))
    return outlines.around_rectangle(corners, angle, pivot=(x, y))
