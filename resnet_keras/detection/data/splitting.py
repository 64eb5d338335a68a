"""Choosing one split, from the names of files and folders or from what the records say."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile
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
    if where.is_dir() and not any(record.split for record in records):
        # The annotations show no splits, but lists or the images' folders still may.
        find_images(records, folder)
        if lists := _lists_of(records, folder):
            return _by_list(records, lists, split, where)
        by_home = _splits_of_folders({record.path.parent for record in records}, folder)
        if len(set(by_home.values())) > 1:
            for record in records:
                record.split = by_home[record.path.parent]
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
    find_images([record for record in kept if not record.is_found], folder)
    return Selection(kept, chosen, dict(others))


def _lists_of(records: list[Record], folder: Folder) -> dict[Path, set[str]]:
    """Text files such as `train.txt` whose lines begin with the names of these images, and the stems that they name."""
    stems, sources = {record.path.stem for record in records}, {record.source for record in records}
    lists = {}
    for path in folder.files:
        is_candidate = path.suffix.lower() == ".txt" and path not in sources and not folder.is_named_after_image(path)
        if is_candidate and split_named_in(path.stem) and path.is_file():
            lines = path.read_text("utf-8-sig", errors="replace").replace("\\", "/").splitlines()
            names = [PurePosixPath(name) for line in lines for name in (line.strip(), *line.split()[:1])]
            lists[path] = stems & {stem for name in names for stem in (name.name, name.stem)}
    return {path: named for path, named in lists.items() if named}


def _by_list(records: list[Record], lists: dict[Path, set[str]], split: str | None, where: Path) -> Selection:
    listing, chosen = file_for(split, list(lists), where)
    kept: dict[str, Record] = {}
    for record in records:
        if record.path.stem in lists[listing] and kept.setdefault(record.path.stem, record).path != record.path:
            raise AnnotationError(f"{listing} could mean {kept[record.path.stem].path} or {record.path}: rename one")
    listed = [record for record in records if record.path.stem in kept]
    return Selection(listed, chosen, {UNLISTED: len(records) - len(listed)} if len(listed) < len(records) else {})


def file_for(split: str | None, files: list[Path], where: Path) -> tuple[Path, str]:
    """Among files that are named after splits, the one for this split, and that split's usual name."""
    names = {path: split_named_in(path.stem) or "" for path in files}
    chosen = choose_split(sorted(set(names.values())), split, where)
    return _only([path for path in files if names[path] == chosen], chosen), chosen


def _only(files: list[Path], split: str) -> Path:
    """Several files for a split may be versions, or the folds of a cross-validation, so they are never joined."""
    if len(files) > 1:
        raise AnnotationError(f"both {files[0]} and {files[1]} look like the split {split}: give one, or move one away")
    return files[0]


def _splits_of_folders(homes: set[Path], folder: Folder) -> dict[Path, str | None]:
    """The split that each folder's path shows, as `train/annotations` and `labels/val` do."""
    paths = {home: folder.parts_of(home) for home in homes}
    # In `training/train` and `training/test`, what both have says nothing.
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*paths.values(), strict=False))))
    for start in (shared, 0):
        splits = {home: split_named_in(*names[start:]) for home, names in paths.items()}
        if None not in splits.values():
            return splits
    # A name such as `test_rig` counts as a split only if all the others are splits too.
    splits = {home: next(filter(None, map(split_kind, names)), None) for home, names in paths.items()}
    # With no other split beside it, `train` is a class or a place.
    return dict.fromkeys(homes) if set(splits.values()) == {"train", None} else splits


def by_folder(read: Reader, files: list[Path], folder: Folder, split: str | None) -> Selection:
    """For a file to each image. Their folders may be the splits."""
    splits = _splits_of_folders({path.parent for path in files}, folder)
    records = [record for path in files for record in read(path)]
    for record in records:
        record.split = splits[record.source.parent]
    return by_record(records, folder, split, folder.path)


def by_file(read: Reader, files: list[Path], folder: Folder, split: str | None) -> Selection:
    """For files that each describe many images. Their paths may name their splits, as `train/boxes.csv` does."""
    if all(map(folder.is_named_after_image, files)):
        return by_folder(read, files, folder, split)
    # A file's own name counts most: `train/val.csv` is the part of the training images to validate on.
    by_home = _splits_of_folders({path.parent for path in files}, folder)
    splits = {path: split_named_in(path.stem) or by_home[path.parent] for path in files}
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
    records = read(_only([path for path, name in named.items() if name == chosen], chosen))
    if any(is_usual_split(record.split or "") for record in records):  # What a file says counts for more than its name.
        return by_record(records, folder, split, folder.path)
    for record in records:
        record.split = chosen
    return by_record(records, folder, chosen, folder.path)
