"""What every reader produces, and the small steps that they share."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from resnet_keras.utils.delimited import read_text
from resnet_keras.utils.errors import AnnotationError


class Box(NamedTuple):
    corners: list[float]  # x1, y1, x2, y2
    label: str
    difficult: bool = False
    crowd: bool = False


@dataclass
class Record:
    """What an annotation file says about one image.

    Attributes:
        source: that file.
        where: the file, and the place in it that names the image.
        stated: the image's path as it is written there, which may be that on another computer.
        alias: another name that the image may have, such as that of a file which describes it alone.
        boxes: its objects.
        size: its width and height, if they are stated.
        split: the split that it is in, if that is known yet.
        in_fractions: whether corners are fractions of the image's sides. Otherwise they are pixels.
        has_class_numbers: whether labels are places in a list of classes, which is another file.
        is_labelled: False for an image that a tool lists, but that nobody has looked at yet.
        path: the image's file, once it has been found.
    """

    source: Path
    where: str
    stated: str
    alias: str = ""
    boxes: list[Box] = field(default_factory=list)
    size: tuple[float, ...] | None = None
    split: str | None = None
    in_fractions: bool = False
    has_class_numbers: bool = False
    is_labelled: bool = True
    path: Path = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.stated = self.stated.strip().replace("\\", "/")

    @property
    def is_found(self) -> bool:
        return hasattr(self, "path")


def numbers(values: Sequence[Any], where: str) -> list[float]:
    try:
        parsed = [float(value) for value in values]
    except (TypeError, ValueError):
        parsed = [math.nan]
    if not all(map(math.isfinite, parsed)):
        raise AnnotationError(f"{where}: expected numbers, with a point for decimals, but found {list(values)}")
    return parsed


def size_of(width: Any, height: Any, where: str) -> tuple[float, ...] | None:
    return tuple(numbers([width, height], where)) if width and height else None


def label_of(text: object, where: str) -> str:
    if not (label := "" if text is None else str(text).strip()):
        raise AnnotationError(f"{where}: the box has no class")
    return label


def is_set(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def read_lines(path: Path) -> list[tuple[str, str]]:
    """Each line that is not empty, after the words that say where it is."""
    lines = enumerate(read_text(path).splitlines(), 1)
    return [(f"{path}, line {number}", line.strip()) for number, line in lines if line.strip(" \t,;")]


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise AnnotationError(f"{path}: {error}") from error


def read_xml(path: Path) -> ElementTree.Element:
    """The root, with all tags in lower case and without namespaces."""
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError) as error:
        raise AnnotationError(f"{path}: {error}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


@contextmanager
def laid_out_as(format_name: str, where: object) -> Iterator[None]:
    """Turn the errors that come of an unexpected structure into one that names the place."""
    try:
        yield
    except AnnotationError:
        raise
    except KeyError as error:
        raise AnnotationError(f"{where}: it lacks the key, or refers to the unknown id, {error}") from error
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise AnnotationError(f"{where}: it is not laid out as {format_name} writes it") from error
