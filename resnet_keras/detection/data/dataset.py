"""Annotated images, checked and ready to train on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass(frozen=True, eq=False)
class AnnotatedImage:
    """One image and its objects.

    Attributes:
        path: the image's file.
        size: its width and height, when upright.
        boxes: (objects, 4), as x1, y1, x2, y2 in pixels.
        labels: each object's class.
        difficult: for each object, whether it counts neither for nor against.
        crowd: for each object, whether it is a difficult box around many.
    """

    path: Path
    size: tuple[int, int]
    boxes: np.ndarray
    labels: list[str]
    difficult: np.ndarray
    crowd: np.ndarray

    @property
    def counted_labels(self) -> list[str]:
        """The classes of the objects that are not difficult."""
        return [label for label, is_difficult in zip(self.labels, self.difficult, strict=True) if not is_difficult]


@dataclass(repr=False)
class Annotations:
    """A sequence of `AnnotatedImage`s, which prints a summary.

    Attributes:
        images: those images.
        split: the split that they are, if the data has splits.
        dropped: the number of boxes that had no area on their image.
        clipped: the number of boxes that reached beyond it.
        in_other_splits: how many of the data's images are in which other split.
        classes: the names of the classes that occur, sorted.
    """

    images: list[AnnotatedImage]
    split: str | None = None
    dropped: int = 0
    clipped: int = 0
    in_other_splits: dict[str, int] = field(default_factory=dict)
    classes: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.classes = sorted({label for image in self.images for label in image.labels})

    def check_classes(self, known: list[str]) -> None:
        """Raise a ValueError if the data has a class that a detector lacks.

        Args:
            known: the detector's classes.
        """
        if unknown := set(self.classes) - set(known):
            raise ValueError(f"the data has classes that the detector has not: {', '.join(sorted(unknown))}")

    def __len__(self) -> int:
        return len(self.images)

    def __iter__(self) -> Iterator[AnnotatedImage]:
        return iter(self.images)

    def __getitem__(self, index: int) -> AnnotatedImage:
        return self.images[index]

    def __repr__(self) -> str:
        counts = Counter(label for image in self.images for label in image.labels)
        classes = ", ".join(f"{name} {counts[name]}" for name in self.classes)
        in_other_splits = ", ".join(f"{count} in {name}" for name, count in self.in_other_splits.items())
        return (
            f"{len(self)} images{f' in split {self.split}' if self.split else ''}, {counts.total()} boxes ({classes}); "
            f"{self.dropped} dropped for having no area, {self.clipped} clipped to the image"
            + (f"; images not in this split: {in_other_splits}" if in_other_splits else "")
        )
