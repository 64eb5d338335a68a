"""Finding the images that a table of labels lists."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from resnet_keras.utils.errors import AnnotationError
from resnet_keras.utils.files import as_path
from resnet_keras.utils.images import image_files
from resnet_keras.utils.splits import split_kind_within


class Row(NamedTuple):
    where: str
    stated: PurePosixPath
    label: str


class _Layout(NamedTuple):
    """One way to read the stated paths, followed from row to row until it fails."""

    root: Path
    images: tuple[Path, ...]
    failure: str | None = None


class Finder:
    """It looks from the table's folder and the working one, or else for the one folder below that has every image."""

    def __init__(self, table: Path) -> None:
        self._table = table

    def images_of(self, rows: list[Row], split: str) -> list[Path]:
        for start in (self._table.parent, Path()):
            paths = [start / as_path(row.stated) for row in rows]
            if all(path.is_file() for path in paths):
                return paths
        layouts = list(self._layouts(rows))
        whole: dict[Path, tuple[Path, ...]] = {}
        for layout in layouts:
            if not layout.failure:
                whole.setdefault(layout.root, layout.images)
        if not whole:
            furthest = max(layouts, key=lambda layout: len(layout.images), default=None)
            raise AnnotationError(furthest.failure if furthest else self._missing(rows[0]))

        own_split = split or split_kind_within(self._table.stem)
        fitting = [root for root in whole if own_split and split_kind_within(root.name) == own_split] or list(whole)
        if rivals := [root for root in fitting if whole[root] != whole[fitting[0]]]:
            raise AnnotationError(
                f"{self._table}: its images are in both {fitting[0]} and {rivals[0]}: give their whole paths"
            )
        return list(whole[fitting[0]])

    def _layouts(self, rows: list[Row]) -> Iterator[_Layout]:
        """Those that fit the first row, with the longest paths first.

        A stated path may begin with another computer's folders, or leave out a folder for its class.
        """
        for root in dict.fromkeys(parent for found in self._by_path.values() for parent in found[0].parents):
            layouts = [
                self._follow(root, rows, (row.stated.parts[-kept:] for row in rows))
                for kept in range(len(rows[0].stated.parts), 0, -1)
            ]
            layouts.append(self._follow(root, rows, ((row.label, row.stated.name) for row in rows)))
            yield from (layout for layout in layouts if layout.images)

    def _follow(self, root: Path, rows: list[Row], paths: Iterable[tuple[str, ...]]) -> _Layout:
        images: list[Path] = []
        first_rows: dict[Path, Row] = {}
        for row, names in zip(rows, paths, strict=True):
            found = self._by_path.get(root.joinpath(*names).as_posix().casefold(), [])
            if len(found) != 1:
                return _Layout(root, tuple(images), self._missing(row))
            if (first := first_rows.setdefault(found[0], row)).label != row.label:
                return _Layout(root, tuple(images), f"{row.where}: {found[0]} has another class in {first.where}")
            images += found
        return _Layout(root, tuple(images))

    def _missing(self, row: Row) -> str:
        return f"{row.where}: there is no image {row.stated} with the others, below {self._table.parent}"

    @cached_property
    def _by_path(self) -> dict[str, list[Path]]:
        """The images below the table's folder, by their paths in lower case, with and without the extension."""
        images = defaultdict(list)
        for image in sorted(image_files(self._table.parent)):
            for name in (image, image.with_suffix("")):
                images[name.as_posix().casefold()].append(image)
        return images
