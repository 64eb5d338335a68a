"""A data set's folder, and what the names of the folders in it mean."""

import re
from functools import cached_property
from pathlib import Path

from resnet_keras.utils.files import files_below
from resnet_keras.utils.images import SUFFIXES
from resnet_keras.utils.splits import split_kind_within

_FOR_IMAGES = re.compile(r"(jpe?g|png)?(images?|imgs?)|photos|pictures|frames", re.IGNORECASE)
_FOR_LABELS = re.compile(r"annotations?|annots?|anns?|labels?|xmls?|jsons?", re.IGNORECASE)


class Folder:
    """The folder that the user gave, or the one that holds the file they gave. It is walked once, if at all."""

    def __init__(self, path: Path) -> None:
        # Parents are needed, and `.` or `..` would hide them. Links stay as they are.
        self.path = path.resolve() if path.name in ("", "..") else path

    @cached_property
    def files(self) -> list[Path]:
        return sorted(files_below(self.path))

    @cached_property
    def images(self) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in SUFFIXES]

    @cached_property
    def _image_stems(self) -> set[str]:
        return {path.stem.casefold() for path in self.images}

    def is_named_after_image(self, path: Path) -> bool:
        return path.stem.casefold() in self._image_stems

    @property
    def data_set(self) -> Path:
        """The folder itself, or the one above `labels` if it is `labels` or `labels/train`."""
        path = self.path.absolute()
        return next((folder.parent for folder in (path, path.parent) if is_for_labels(folder.name)), self.path)

    def parts_of(self, path: Path) -> tuple[str, ...]:
        """The names on the way from this folder down to a path. For a path beside it, from their common parent."""
        own, other = self.path.absolute().parts, path.absolute().parts
        shared = next((i for i, (ours, theirs) in enumerate(zip(own, other, strict=False)) if ours != theirs), len(own))
        return other[shared:]


def is_for_images(name: str) -> bool:
    return bool(_FOR_IMAGES.fullmatch(name))


def is_for_labels(name: str) -> bool:
    return bool(_FOR_LABELS.fullmatch(name))


def split_named_in(*names: str) -> str | None:
    """The split in the first of these names that has one, as `instances_train2017.json` or `valid` do."""
    for name in names:
        words = re.split(r"[\W_\d]+", name)
        kinds = {"trainval" if word.lower() == "trainval" else split_kind_within(word) for word in words} - {None}
        if len(kinds) == 1:  # A folder such as `train_test_split` holds several.
            return kinds.pop()
    return None
