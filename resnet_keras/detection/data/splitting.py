"""Choosing one split, from the names of files and folders or from what the records say."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from resnet_keras.detection.data.finding import find_images
from resnet_keras.detection.data.folder import Folder, split_named_in
from resnet_keras.detection.data.records import Record
from resnet_keras.utils.errors import AnnotationError, NoSuchSplitError
from resnet_keras.utils.splits import is_usual_split, split_kind

Reader = Callable[[Path], list[Record]]
UNLISTED = "other lists or none"


class Selection(NamedTuple):
    """The images of one split, which have been found, and how many others the data holds."""

    records: list[Record]
    split: str | None
    others: dict[str, int]  # by the name of their split


def same_split(first: str, second: str) -> bool:
    """Whether two names stand for one split, as `Train` and `training` do."""
    return (split_kind(first) or first.lower()) == (split_kind(second) or second.lower())


def choose_split(available: Sequence[str], split: str | None, where: Path) -> str:
    """The split that was asked for. By default the one to train on, which is never the test split."""
    if not split and len(available) == 1 and not split_named_in(available[0]):
        return available[0]  # Tools call it `default` or the like if the data was never split.
    for wanted in [split] if split else ["train", "trainval"]:
        matches = sorted(name for name in available if same_split(name, wanted))
        if matches:
            return next((name for name in matches if name.lower() == wanted.lower()), matches[0])
    problem = f"has no split {split!r}" if split else "has no training split, so name the split to use"
    raise NoSuchSplitError(f"{where} {problem} (it has: {', '.join(sorted(available)[:12]) or 'none'})")


def by_record(records: list[Record], folder: Folder, split: str | None, where: Path) -> Selection:
    """Choose among records that each name their own split. A blank or mistyped split is an error."""
    others = Counter("tasks that are not labelled yet" for record in records if not record.is_labelled)
    records = [record for record in records if record.is_labelled]
    names = {record.split for record in records if record.split}
    chosen = choose_split(list(names), split, where) if names or split else None
    kept = []
    for record in records:
        if not chosen or same_split(record.split or "", chosen):
            kept.append(record)
        elif not record.split:
            raise AnnotationError(f"{record.where}: this image is in no split, while others are: give it one")
        elif split or is_usual_split(record.split):
            others[record.split] += 1
        else:
            raise AnnotationError(
                f"{record.where}: the split {record.split!r} is none of train, val and test. Correct it, or name the "
                f"split to read, as split={chosen!r} or --split {chosen}"
            )
    find_images(kept, folder)
    return Selection(kept, chosen, dict(others))


def by_folder(read: Reader, files: list[Path], folder: Folder, split: str | None) -> Selection:
    """For a file to each image. Their folders may be the splits, as in `train/annotations` or `labels/val`."""
    homes = {home: folder.parts_of(home) for home in {path.parent for path in files}}
    # A name such as `test_rig` counts as a split only if all the others are splits too.
    splits = {home: split_named_in(*names) for home, names in homes.items()}
    if None in splits.values():
        splits = {home: next(filter(None, map(split_kind, names)), None) for home, names in homes.items()}
    if set(splits.values()) == {"train", None}:  # With no other split beside it, `train` is a class or a place.
        splits = {}
    records = [record for path in files for record in read(path)]
    for record in records:
        record.split = splits.get(record.source.parent)
    return by_record(records, folder, split, folder.path)


def by_file(read: Reader, files: list[Path], folder: Folder, split: str | None) -> Selection:
    """For files that each describe many images. Their paths may name their splits, as `train/boxes.csv` does."""
    # A file's own name counts most: `train/val.csv` is the part of the training images to validate on.
    titles = {path: "" if folder.is_named_after_image(path) else path.stem for path in files}
    splits = {path: split_named_in(titles[path], *folder.parts_of(path.parent)) for path in files}
    named = {path: name for path, name in splits.items() if name}
    if not named:
        return by_record([record for path in files for record in read(path)], folder, split, folder.path)

    if unnamed := [path for path in files if path not in named]:  # Often it is the file that the splits were cut from.
        in_splits = {PurePosixPath(record.stated).name for path in named for record in read(path)}
        for record in (record for path in unnamed for record in read(path)):
            if record.boxes and PurePosixPath(record.stated).name not in in_splits:
                raise AnnotationError(
                    f"{record.where}: this image is in no split, while {next(iter(named))} is one: give one file itself"
                )
    chosen = choose_split(sorted(set(named.values())), split, folder.path)
    records = [record for path, name in named.items() if name == chosen for record in read(path)]
    if len({record.split for record in records}) > 1:  # What a file says counts for more than its name.
        return by_record(records, folder, split, folder.path)
    for record in records:
        record.split = chosen
    return by_record(records, folder, chosen, folder.path)
