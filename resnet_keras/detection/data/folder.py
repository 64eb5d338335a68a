"""A data set's folder, and what the names of the folders in it mean."""

import re
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from resnet_keras.utils.files import files_below
from resnet_keras.utils.images import SUFFIXES
from resnet_keras.utils.splits import split_kind, split_kind_within

_FOR_IMAGES = re.compile(r"(jpe?g|png)?(images?|imgs?)|photos|pictures|frames", re.IGNORECASE)
_FOR_LABELS = re.compile(r"annotations?|annots?|anns?|labels?|xmls?|jsons?", re.IGNORECASE)
# Here YOLO's tools put plots and predicted labels.
_IN_A_RUN = re.compile(r"(^|/)runs/(detect|segment|obb|pose|(train|val)/exp\d*)/")


class Folder:
    """The folder that the user gave, or the one that holds the file they gave. It is walked once, if at all."""

    def __init__(self, path: Path) -> None:
        # Parents are needed, and `.` or `..` would hide them. Links stay as they are.
        self.path = path.resolve() if path.name in ("", "..") else path

    @cached_property
    def files(self) -> list[Path]:
        depth = len(self.path.parts)
        return sorted(path for path in files_below(self.path) if not _IN_A_RUN.search("/".join(path.parts[depth:])))

    @cached_property
    def images(self) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in SUFFIXES]

    @cached_property
    def _image_names(self) -> set[str]:
        return {name.casefold() for path in self.images for name in (path.stem, path.name)}

    def is_named_after_image(self, path: Path) -> bool:
        return path.stem.casefold() in self._image_names

    @property
    def data_set(self) -> Path:
        """The folder itself, or the one above `labels` if it is `labels` or `labels/train`."""
        path = self.path.absolute()
        return next((folder.parent for folder in (path, path.parent) if is_for_labels(folder.name)), self.path)

    @property
    def wholes(self) -> list[Path]:
        """The folders above, of which this one is just a part, as `train/labels` is of `train` and of its parent."""
        path = self.path.absolute()
        parts = takewhile(lambda part: is_plain_name(part.name) or is_for_labels(part.name), (path, *path.parents))
        return [part.parent for part in parts]

    def parts_of(self, path: Path) -> tuple[str, ...]:
        """The names on the way from this folder down to a path. For a path beside it, from their common parent."""
        own, other = self.path.absolute().parts, path.absolute().parts
        shared = next((i for i, (ours, theirs) in enumerate(zip(own, other, strict=False)) if ours != theirs), len(own))
        return other[shared:]


def is_for_images(name: str) -> bool:
    return bool(_FOR_IMAGES.fullmatch(name))


def is_for_labels(name: str) -> bool:
    return bool(_FOR_LABELS.fullmatch(name))


def is_plain_name(name: str) -> bool:
    """Whether a name has only such words as `train2017` or `val_images` have, unlike `test_project`."""
    words = re.findall(r"[^\W\d_]+", name)
    return bool(words) and all(is_for_images(word) or split_kind(word) for word in words)


def without_roles(folder: Path) -> Path:
    """This is equal for the folders of labels and of their images, such as `labels/val` and `images/val`."""
    return Path(*(name for name in folder.absolute().parts if not is_for_images(name) and not is_for_labels(name)))


def split_named_in(*names: str) -> str | None:
    """The split in the first of these names that has one. A plain `test` counts for more than `training_demo`."""
    for name in sorted(names, key=lambda name: not is_plain_name(name)):
        words = re.split(r"[\W_\d]+", name)
        kinds = {"trainval" if word.lower() == "trainval" else split_kind_within(word) for word in words} - {None}
        if len(kinds) == 1:  # A folder such as `train_test_split` holds several.
            return kinds.pop()
    return None
