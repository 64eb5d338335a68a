"""What every reader produces."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from resnet_keras.utils.errors import AnnotationError, NoSuchSplitError
from resnet_keras.utils.files import as_path
from resnet_keras.utils.splits import is_usual_split, split_kind


class Box(NamedTuple):
    corners: list[float]  # x1, y1, x2, y2 in pixels
    label: str
    difficult: bool = False
    crowd: bool = False


@dataclass
class Record:
    path: Path
    where: str  # the file and line that name the image
    boxes: list[Box] = field(default_factory=list)
    size: tuple[float, ...] | None = None  # as the annotation states it
    split: str | None = None


def numbers(values: Sequence[Any], where: str) -> list[float]:
    try:
        parsed = [float(value) for value in values]
    except (TypeError, ValueError):
        parsed = [math.nan]
    if not all(map(math.isfinite, parsed)):
        raise AnnotationError(f"{where}: expected numbers, with a point for decimals, but found {list(values)}")
    return parsed


def label_of(text: object, where: str) -> str:
    if not (label := "" if text is None else str(text).strip()):
        raise AnnotationError(f"{where}: the box has no class")
    return label


def is_set(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def find_image(name: str, beside: Path, folders: Sequence[str] = ()) -> Path:
    """Look beside the annotation file, in its usual image folders, and in the working folder."""
    relative = as_path(name.strip().replace("\\", "/"))
    places = [beside / folder / relative for folder in ("", *folders, "JPEGImages", "images", "Images")]
    return next((path for path in (*places, relative) if path.is_file()), places[0])


class Selection(NamedTuple):
    """The images of one split, and how many others the data holds."""

    records: list[Record]
    split: str | None = None
    others: dict[str, int] | None = None  # by the name of their split


def same_split(first: str, second: str) -> bool:
    """Whether two names stand for one split, as `Train` and `training` do."""
    return (split_kind(first) or first.lower()) == (split_kind(second) or second.lower())


def choose_split(available: Sequence[str], split: str | None, where: Path) -> str:
    """The split that was asked for. By default the one to train on, which is never the test split."""
    for wanted in [split] if split else ["train", "trainval"]:
        matches = sorted(name for name in available if same_split(name, wanted))
        if matches:
            return next((name for name in matches if name.lower() == wanted.lower()), matches[0])
    problem = f"has no split {split!r}" if split else "has no training split, so name the split to use"
    raise NoSuchSplitError(f"{where} {problem} (it has: {', '.join(sorted(available)[:12]) or 'none'})")


def select_split(records: list[Record], split: str | None, where: Path) -> Selection:
    """Choose among records that each name their own split. A blank or mistyped split is an error."""
    names = {record.split for record in records if record.split}
    if not names and not split:
        return Selection(records)
    chosen = choose_split(list(names), split, where)
    kept, others = [], Counter[str]()
    for record in records:
        if not record.split:
            raise AnnotationError(f"{record.where}: this image is in no split, while others are: give it one")
        if same_split(record.split, chosen):
            kept.append(record)
        elif split or is_usual_split(record.split):
            others[record.split] += 1
        else:
            raise AnnotationError(
                f"{record.where}: the split {record.split!r} is none of train, val and test. Correct it, or name the "
                f"split to read, as split={chosen!r} or --split {chosen}"
            )
    return Selection(kept, chosen, dict(others))
