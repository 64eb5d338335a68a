"""Working out which format a file or a folder holds."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from resnet_keras.detection.data import splitting
from resnet_keras.detection.data.class_lists import is_class_list, name_classes
from resnet_keras.detection.data.folder import Folder, split_named_in, without_roles
from resnet_keras.detection.data.formats import (
    box_lines,
    coco,
    create_ml,
    cvat,
    label_studio,
    labelme,
    table,
    via,
    voc,
    voc_lists,
    yolo,
    yolo_config,
    yolo_lists,
)
from resnet_keras.detection.data.records import Box, Record
from resnet_keras.detection.data.splitting import Reader, Selection
from resnet_keras.utils.errors import AnnotationError, NoSuchSplitError


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[bytes], bool]
    read: Reader
    # Only a format with a file for each image has this. It chooses a split among the files, and reads that.
    select: Callable[[list[Path], Folder, str | None], Selection] | None = None

    def choose(self, files: list[Path], folder: Folder, split: str | None) -> Selection:
        return self.select(files, folder, split) if self.select else splitting.by_file(self.read, files, folder, split)


_COCO = Format("COCO", (".json",), coco.recognises, coco.read)
_TABLE = Format("a table", (".csv", ".tsv", ".txt"), table.recognises, table.read)
_YOLO = Format("YOLO", (".txt",), yolo.recognises, yolo.read, yolo_lists.select)
# A file belongs to the first that recognises it. Of two that hold the same labels, the first is read.
FORMATS = [
    Format("Pascal VOC", (".xml",), voc.recognises, voc.read, voc_lists.select),
    Format("LabelMe", (".json",), labelme.recognises, labelme.read, partial(splitting.by_folder, labelme.read)),
    _COCO,
    _YOLO,
    Format("CVAT", (".xml",), cvat.recognises, cvat.read),
    Format("VIA", (".json",), via.recognises, via.read),
    Format("Label Studio", (".json",), label_studio.recognises, label_studio.read),
    Format("Create ML", (".json",), create_ml.recognises, create_ml.read),
    Format("keras-yolo3's lines", (".txt",), box_lines.recognises, box_lines.read),
    _TABLE,
]
# COCO's own download has these beside its boxes.
_NOT_FOR_DETECTION = re.compile(r"(captions|person_keypoints|panoptic|stuff|image_info)_.*20\d\d\.json")


def select(path: Path, split: str | None) -> Selection:
    """The records of one split, with their images found and their classes named."""
    config = None
    if path.is_dir():
        folder = Folder(path)
        kind, files = _the_one_format(_files_by_format(folder), folder)
        if kind.select:
            _refuse_unknown_labels(kind, files, folder)
        selection = kind.choose(files, folder, split)
    elif not path.is_file():
        raise AnnotationError(f"there is no file or folder {path}")
    elif yolo_config.is_config(path) or yolo_lists.is_image_list(path):
        config, folder = path, Folder(yolo_config.read(path).root if yolo_config.is_config(path) else path.parent)
        selection = yolo_lists.select(_files_by_format(folder).get(_YOLO, []), folder, split, path)
    else:
        # If no format knows the file, the likeliest reader says what is wrong with it.
        kind, folder = _format_of(path) or (_COCO if path.suffix.lower() == ".json" else _TABLE), Folder(path.parent)
        if kind.select:
            raise AnnotationError(f"{path} describes one image, as {kind.name} does: give the data set's folder")
        selection = splitting.by_record(kind.read(path), folder, split, path)
    name_classes(selection.records, folder, config)
    return selection


def _format_of(path: Path) -> Format | None:
    possible = [kind for kind in FORMATS if path.suffix.lower() in kind.suffixes]
    content = path.read_bytes() if possible and path.is_file() else b""
    return next((kind for kind in possible if kind.recognises(content)), None)


def _files_by_format(folder: Folder) -> dict[Format, list[Path]]:
    kinds = {path: _format_of(path) for path in folder.files if not _NOT_FOR_DETECTION.fullmatch(path.name)}
    # A file that is named after an image, among others of a format, is of that format too: an empty or a damaged one.
    per_image = {(path.parent, path.suffix.lower()): kind for path, kind in kinds.items() if kind and kind.select}
    files = defaultdict(list)
    for path, kind in kinds.items():
        may_be_for_an_image = folder.is_named_after_image(path) or not folder.images or path.suffix.lower() == ".xml"
        if may_be_for_an_image and not is_class_list(path):
            kind = kind or per_image.get((path.parent, path.suffix.lower()))
        files[kind].append(path)
    return {kind: files[kind] for kind in FORMATS if kind in files}


def _refuse_unknown_labels(kind: Format, files: list[Path], folder: Folder) -> None:
    """Where images have a file each, one whose file is of an unknown format would silently lose its objects."""
    stems, homes = {path.stem.casefold() for path in files}, set(map(without_roles, {path.parent for path in files}))
    for path in filter(folder.is_named_after_image, folder.files):
        is_other = path.suffix.lower() in (".json", ".txt", ".xml") and path.stem.casefold() not in stems
        if is_other and without_roles(path.parent) in homes and path.stat().st_size and not _format_of(path):
            raise AnnotationError(
                f"{path} may hold an image's labels, but not as {kind.name}, as {files[0]} does: convert or move it"
            )


def _the_one_format(files: dict[Format, list[Path]], folder: Folder) -> tuple[Format, list[Path]]:
    """Folders often hold the same labels converted to a second format. Any other mix is for the user to settle."""
    if not files:
        names = ", ".join(kind.name for kind in FORMATS)
        raise AnnotationError(f"{folder.path} holds no annotations in a known format: {names}")
    if len(files) == 1:
        return next(iter(files.items()))
    readings = " and ".join(f"{kind.name} ({len(paths)} of them, such as {paths[0]})" for kind, paths in files.items())
    problem = f"{folder.path} has annotation files as {readings}"
    remedy = "give the file or the folder with the right ones, or move the others away"
    try:
        records = {kind: [record for path in paths for record in kind.read(path)] for kind, paths in files.items()}
    except AnnotationError as error:
        raise AnnotationError(f"{problem}, and not all can be read ({error}): {remedy}") from error
    # Beside a copy that has splits, one without would put the test images into training.
    for kind in [kind for kind in files if _has_splits(kind, files[kind], folder)] or files:
        if all(_includes(records[kind], records[other]) for other in files if other != kind):
            return kind, files[kind]
    raise AnnotationError(f"{problem}, which differ: {remedy}")


def _has_splits(kind: Format, files: list[Path], folder: Folder) -> bool:
    try:
        return bool(split_named_in(kind.choose(files, folder, None).split or ""))
    except AnnotationError as error:
        return isinstance(error, NoSuchSplitError)


def _includes(records: list[Record], others: list[Record]) -> bool:
    """Whether each image with objects in `others` has the same ones in `records`."""

    def stems(record: Record) -> set[str]:
        return {PurePosixPath(record.stated).stem.casefold(), record.alias.casefold()} - {""}

    by_stem = defaultdict(list)
    for record in records:
        for stem in stems(record):
            by_stem[stem].append(record)
    labelled = (other for other in others if other.boxes)
    return all(any(_agree(own, other) for stem in stems(other) for own in by_stem[stem]) for other in labelled)


def _agree(first: Record, second: Record) -> bool:
    """As far as two formats can be compared without images and lists. A converter may leave out difficult objects."""
    boxes = first.boxes if len(first.boxes) == len(second.boxes) else [box for box in first.boxes if not box.difficult]
    if len(boxes) != len(second.boxes):
        return False

    def labels(boxes: list[Box]) -> list[str]:
        return sorted(box.label.casefold() for box in boxes)

    ours, theirs = (np.sort([box.corners for box in some], axis=0) for some in (boxes, second.boxes))
    same_places = first.in_fractions or second.in_fractions or np.allclose(ours, theirs, atol=2)
    has_numbers = first.has_class_numbers or second.has_class_numbers
    return same_places and (has_numbers or labels(boxes) == labels(second.boxes))
