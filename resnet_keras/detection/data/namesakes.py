"""Looking up images by name, also where each of many folders has a `1.jpg`, as the frames of videos do."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePosixPath

from resnet_keras.detection.data.folder import without_roles

_FEW = 8  # Comparing so many images with each record takes no noticeable time.

Clue = tuple[str, tuple[str, ...]]  # how a folder is related to a path, and that path's parts


class Namesakes:
    """Images by their stems, in any letter case."""

    def __init__(self, images: Iterable[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for image in sorted(images):
            self._by_stem[image.stem.casefold()].append(image)
        self._by_clue: dict[tuple[str, Clue], list[Path]] = defaultdict(list)
        clues_to, self._clues_from = cache(_clues_to), cache(_clues_from)
        for stem, namesakes in self._by_stem.items():
            for image in namesakes if len(namesakes) > _FEW else ():
                for clue in clues_to(image.parent):
                    self._by_clue[stem, clue].append(image)

    def all(self, stem: str) -> list[Path]:
        return self._by_stem.get(stem, [])

    def likeliest(self, stem: str, of_labels: Path, stated: PurePosixPath) -> list[Path]:
        """All if they are few. Else those that the folder of the labels, or the stated folder, singles out."""
        if len(self.all(stem)) <= _FEW:
            return self.all(stem)
        groups = (self._by_clue.get((stem, clue), []) for clue in self._clues_from(of_labels, stated))
        return sorted({image for group in groups if len(group) <= _FEW for image in group})


def _clues_to(of_image: Path) -> list[Clue]:
    home, names = without_roles(of_image), PurePosixPath(of_image.absolute().as_posix().casefold()).parts
    return [("is", home.parts), *(("is below", above.parts) for above in home.parents), *_endings(names)]


def _clues_from(of_labels: Path, stated: PurePosixPath) -> list[Clue]:
    home = without_roles(of_labels)
    return [("is below", home.parts), *(("is", one.parts) for one in (home, *home.parents)), *_endings(stated.parts)]


def _endings(names: tuple[str, ...]) -> list[Clue]:
    return [("ends in", names[start:]) for start in range(len(names))]
