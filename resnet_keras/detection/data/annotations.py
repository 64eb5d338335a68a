"""Reading boxes in any of the usual formats, and checking them against their images."""

import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np

from resnet_keras.detection.data.dataset import AnnotatedImage, Annotations
from resnet_keras.detection.data.discovery import select
from resnet_keras.detection.data.records import Record
from resnet_keras.utils.errors import AnnotationError, ImageError
from resnet_keras.utils.files import PathLike, as_path
from resnet_keras.utils.images import upright_size
from resnet_keras.utils.read_ahead import read_ahead


def read_annotations(path: PathLike, split: str | None = None) -> Annotations:
    """Read a data set. Its format, its splits and the place of its images are worked out.

    It may be Pascal VOC, COCO, YOLO, LabelMe, CVAT, Label Studio, VIA, Create ML, CSV, or the lines of keras-frcnn or
    keras-yolo3.

    Args:
        path: the annotation file, or the folder that holds the data set.
        split: None for `train` (else `trainval`) where the data has splits, and for everything where it has none.

    Raises:
        AnnotationError: a line cannot be read, or an image is missing or damaged. It names the file and the line.
    """
    selection = select(as_path(path), split)
    records = _merged(selection.records)
    if not records:
        raise AnnotationError(f"{path} names no images")
    images: list[AnnotatedImage] = []
    dropped = clipped = 0
    spelling = _spellings(records)
    for record, size in zip(records, read_ahead(upright_size, [r.path for r in records], 64), strict=True):
        if isinstance(size, ImageError):
            raise AnnotationError(f"{record.where}: cannot read {record.path}: {size}")
        if record.size and all(record.size) and record.size != size:
            raise AnnotationError(
                f"{record.where}: it gives the image as {record.size[0]:g}x{record.size[1]:g}, but {record.path} is "
                f"{size[0]}x{size[1]} when upright. Was it resized or rotated after labelling?"
            )
        boxes = [box for box in record.boxes if box.label.lower() != "bg"]  # keras-frcnn's mark for background
        given = np.reshape([box.corners for box in boxes], (-1, 4)) * (size * 2 if record.in_fractions else 1)
        corners = np.clip(given, 0, size * 2).astype(np.float32)
        kept = (corners[:, 2:] > corners[:, :2]).all(axis=1)
        dropped += int((~kept).sum())
        clipped += int((np.abs(corners - given) > 0.01)[kept].any(axis=1).sum())
        boxes = [box for box, keep in zip(boxes, np.ravel(kept), strict=True) if keep]
        difficult, crowd = np.array([(box.difficult, box.crowd) for box in boxes], bool).reshape(-1, 2).T
        images.append(
            AnnotatedImage(record.path, size, corners[kept], [spelling[box.label] for box in boxes], difficult, crowd)
        )

    all_boxes = [image.boxes for image in images if len(image.boxes)]
    if all_boxes and max(boxes.max() for boxes in all_boxes) <= 1.5:
        raise AnnotationError(f"{path} gives its boxes as fractions of the image: give them in pixels")
    if dropped >= 10 and dropped > sum(map(len, all_boxes)) / 4:
        raise AnnotationError(f"{dropped} boxes in {path} have no area on their image: are they x1, y1, x2, y2?")
    return Annotations(images, selection.split, dropped, clipped, selection.others)


def _spellings(records: list[Record]) -> dict[str, str]:
    """Each name's commonest spelling. Names that differ in case or a final period are one class.

    Names of one letter are the exception: in a data set of letters, `a` and `A` are two classes.
    """
    commonest: dict[str, str] = {}
    spelling = {}
    for label, _ in Counter(box.label for record in records for box in record.boxes).most_common():
        key = unicodedata.normalize("NFKC", label).rstrip(".\0").casefold()
        spelling[label] = commonest.setdefault(key, label) if len(key) > 1 else label
    return spelling


def _merged(records: list[Record]) -> list[Record]:
    """One record per image: under two spellings of its path, each half's objects would be the other's background."""
    by_path: dict[Path, Record] = {}
    for record in records:
        first = by_path.setdefault(record.path.resolve(), record)
        if first is not record:
            first.boxes += record.boxes
            first.size = first.size or record.size
    return list(by_path.values())
