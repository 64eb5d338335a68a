"""Annotated images, checked and ready to train on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass(frozen=True, eq=False)
class AnnotatedImage:
    path: Path
    size: tuple[int, int]  # width, height
    boxes: np.ndarray  # (n, 4): x1, y1, x2, y2
    labels: list[str]
    difficult: np.ndarray  # these count neither for nor against
    crowd: np.ndarray  # difficult boxes around many objects


@dataclass(repr=False)
class Annotations:
    """A sequence of `AnnotatedImage`s."""

    images: list[AnnotatedImage]
    split: str | None = None
    dropped: int = 0  # boxes without area on their image
    clipped: int = 0  # boxes that reached beyond it
    elsewhere: dict[str, int] = field(default_factory=dict)  # how many of the data's images are in which other split
    classes: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.classes = sorted({label for image in self.images for label in image.labels})

    def check_classes(self, known: list[str]) -> None:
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
        elsewhere = ", ".join(f"{count} in {name}" for name, count in self.elsewhere.items())
        return (
            f"{len(self)} images{f' in split {self.split}' if self.split else ''}, {counts.total()} boxes ({classes}); "
            f"{self.dropped} dropped for having no area, {self.clipped} clipped to the image"
            + (f"; images not in this split: {elsewhere}" if elsewhere else "")
        )
