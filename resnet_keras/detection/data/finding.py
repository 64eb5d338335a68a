"""Finding each record's image, also where the stored paths are those of another computer.

A name alone proves little: masks and drawings share it, and so do the images of other splits. So images are ranked by
where they lie, a tie is an error, and an image that lies apart from its companions never stands in for a missing one.
"""

import filecmp
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cache
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from resnet_keras.detection.data.folder import Folder, is_for_images, is_plain_name, split_named_in, without_roles
from resnet_keras.detection.data.namesakes import Namesakes
from resnet_keras.detection.data.records import Record
from resnet_keras.utils.errors import AnnotationError
from resnet_keras.utils.files import as_path, is_hidden
from resnet_keras.utils.images import SUFFIXES, image_files

# The splits whose folders may hold the images of a split's labels. People often cut `val` from their training images.
_IMAGES_FOR = {
    "train": ("train", "trainval"),
    "val": ("val", "train", "trainval"),
    "trainval": ("trainval", "train", "val"),
    "test": ("test",),
}


class _Nearness(IntEnum):
    """Where an image lies from its annotation file, if folders such as `images` and `labels` are not counted."""

    ELSEWHERE = 0
    AMONG_IMAGES_BELOW = 1
    ABOVE = 2
    BESIDE = 3


class _Match(NamedTuple):
    """How well an image fits a record. Matches are compared field by field, so an earlier field counts more."""

    is_at_stated_path: bool = False
    has_both_names: bool = False  # the stated one and the alias
    shared_folders: int = 0  # how many of the stated path's last folders it lies in
    is_in_own_split: bool = False
    nearness: _Nearness = _Nearness.ELSEWHERE
    was_renamed_with_labels: bool = False  # It has the alias and the stated extension, so the stated name is stale.
    has_either_name: bool = False

    def signs(self) -> set[str]:
        """What speaks for the place where it lies."""
        fields = ("is_at_stated_path", "shared_folders", "is_in_own_split", "nearness")
        return {name for name in fields if getattr(self, name)}


def find_images(records: list[Record], folder: Folder) -> None:
    """Set each record's `path`. Where there is no such image, it is the stated one, which later fails to open."""
    found = {index: (path, _Match(True)) for index, record in enumerate(records) if (path := _at_stated_path(record))}
    # The search widens only while it has found nothing, so a missing image is never taken from another data set.
    for images in _ever_wider(records, folder) if len(found) < len(records) else ():
        search = _Search(images, folder)
        found |= {i: best for i, record in enumerate(records) if i not in found and (best := search.best_for(record))}
        if found:
            break

    usual_signs: dict[object, set[str]] = defaultdict(set)
    for index, (_, match) in found.items():
        usual_signs[_companions(records[index])] |= match.signs()
    described: dict[Path, Record] = {}
    for index, record in enumerate(records):
        if index not in found:
            record.path = record.source.parent / record.stated
            continue
        record.path, match = found[index]
        if not match.is_at_stated_path and match.signs() != usual_signs[_companions(record)]:
            raise AnnotationError(
                f"{record.where}: {record.stated} is not with the other images, and {record.path} may be another one "
                "of that name: if it is the right one, move it to them"
            )
        first = described.setdefault(record.path, record)
        if first.source != record.source or (first.stated != record.stated and not match.is_at_stated_path):
            raise AnnotationError(
                f"both {first.where} and {record.where} describe {record.path}: is an image missing, or is one a copy?"
            )


def _companions(record: Record) -> tuple[Path, PurePosixPath]:
    """This is equal for records whose images should lie together."""
    return record.source.parent if record.alias else record.source, PurePosixPath(record.stated).parent


def _at_stated_path(record: Record) -> Path | None:
    """Counted from the annotation file, from its usual image folders, or from the working folder."""
    if record.alias:  # There are two names, and the search weighs them.
        return None
    stated = as_path(record.stated)
    places = (record.source.parent / name / stated for name in ("", "JPEGImages", "images", "Images"))
    return next((path for path in (*places, stated) if path.is_file()), None)


def _ever_wider(records: list[Record], folder: Folder) -> Iterator[Iterable[Path]]:
    """The images in the folder, and then those near it."""
    yield folder.images
    if folder.data_set != folder.path:
        yield image_files(folder.data_set)
        return
    # The parent may be a home folder, so only those neighbours are searched whose names suggest it.
    mentioned = {name for record in records for name in PurePosixPath(record.stated).parent.parts}
    neighbours = [path for path in sorted(folder.path.absolute().parent.iterdir()) if not is_hidden(path)]
    images = [path for path in neighbours if path.suffix.lower() in SUFFIXES and path.is_file()]
    for path in neighbours:
        is_suggested = is_plain_name(path.name) and not split_named_in(folder.path.name)
        if path.is_dir() and (is_suggested or is_for_images(path.name) or path.name in mentioned):
            images += image_files(path)
    yield images


class _Search:
    def __init__(self, images: Iterable[Path], folder: Folder) -> None:
        self._namesakes = Namesakes(images)
        self._split_of = cache(lambda path: split_named_in(*folder.parts_of(path)))
        self._nearness = cache(_nearness)

    def best_for(self, record: Record) -> tuple[Path, _Match] | None:
        stated, alias = PurePosixPath(record.stated.casefold()), PurePosixPath(record.alias.casefold())
        # Either name may come with or without the image's extension, as in `1.jpg.xml` or <filename>1</filename>.
        stems = sorted({stated.name, stated.stem, alias.name, alias.stem})

        def among(groups: Iterable[list[Path]]) -> dict[Path, _Match]:
            images = chain.from_iterable(groups)
            return {image: match for image in images if (match := self._match(record, image, stated, alias.name))}

        likeliest = (self._namesakes.likeliest(stem, record.source.parent, stated.parent) for stem in stems)
        if not (matches := among(likeliest) or among(map(self._namesakes.all, stems))):
            return None
        best = max(matches.values())
        first, *rivals = (image for image, match in matches.items() if match == best)
        for rival in rivals:
            if not filecmp.cmp(first, rival, shallow=False):
                raise AnnotationError(f"{record.where} could describe {first} or {rival}: move or rename one")
        return first, best

    def _match(self, record: Record, image: Path, stated: PurePosixPath, alias: str) -> _Match | None:
        names = (image.stem.casefold(), image.name.casefold())
        has_alias, has_stated_name = alias in names, stated.name in names
        has_stated_extension = image.suffix.lower() == stated.suffix
        nearness = self._nearness(image.parent, record.source.parent)
        if not (has_alias or has_stated_name or (alias and stated.stem in names)):
            return None
        if stated.suffix in SUFFIXES and not has_stated_extension and nearness < _Nearness.ABOVE:
            return None  # This is `masks/1.png`, which must not stand in for a missing `1.jpg`.

        folders = zip(reversed(stated.parent.parts), reversed(image.absolute().parent.parts), strict=False)
        is_shared = [ours == theirs.casefold() for ours, theirs in folders]
        shared_folders = [*is_shared, False].index(False)
        of_labels = self._split_of(record.source.parent if alias else record.source)
        of_image = self._split_of(image.parent)
        if of_labels and of_image and not shared_folders and of_image not in _IMAGES_FOR[of_labels]:
            return None
        return _Match(
            has_both_names=has_alias and has_stated_name,
            shared_folders=shared_folders,
            is_in_own_split=of_image is not None and of_image == (split_named_in(record.split or "") or of_labels),
            nearness=nearness,
            was_renamed_with_labels=has_alias and has_stated_extension,
            has_either_name=has_alias or has_stated_name,
        )


def _nearness(of_image: Path, of_labels: Path) -> _Nearness:
    image, labels = without_roles(of_image), without_roles(of_labels)
    if labels.is_relative_to(image):
        return _Nearness.BESIDE if image == labels else _Nearness.ABOVE
    lies_among_images = any(map(is_for_images, Folder(of_labels).parts_of(of_image)))
    return _Nearness.AMONG_IMAGES_BELOW if image.is_relative_to(labels) and lies_among_images else _Nearness.ELSEWHERE
