"""What every reader produces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from resnet_keras.errors import AnnotationError, NoSuchSplitError


class Box(NamedTuple):
    corners: list[float]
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
    relative = Path(name.strip().replace("\\", "/"))
    places = [beside / folder / relative for folder in ("", *folders, "JPEGImages", "images", "Images")]
    return next((path for path in (*places, relative) if path.is_file()), places[0])


def choose_split(available: Sequence[str], split: str | None, where: Path) -> str:
    """The split that was asked for. By default the one to train on, which is never the test split."""
    by_lower = {name.lower(): name for name in available}
    wanted = [split.lower()] if split else ["train", "training", "trainval"]
    if found := next((by_lower[name] for name in wanted if name in by_lower), None):
        return found
    problem = f"has no split {split!r}" if split else "has no training split, so name the split to use"
    raise NoSuchSplitError(f"{where} {problem} (it has: {', '.join(sorted(available)[:12]) or 'none'})")
