"""Labelled images: a folder per class, possibly inside a folder per split, or else a table."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from resnet_keras.training.label_tables import Groups, read_label_table
from resnet_keras.utils.files import PathLike, as_path
from resnet_keras.utils.images import image_files
from resnet_keras.utils.splits import split_kind, split_kind_within
from resnet_keras.utils.tables import abridged

Examples = list[tuple[Path, int]]


@dataclass(frozen=True)
class ClassFolders:
    classes: list[str]
    train: Examples
    validation: Examples
    unused: list[Path]  # images in a test split, or in no class's folder


def read_class_folders(folder: PathLike, validation: float, seed: int) -> ClassFolders:
    """Use the data's own training and validation splits; where it has none, hold out a share of each class."""
    root = _checked_root(folder)
    if not 0 <= validation < 1:
        raise ValueError(f"the validation share must be at least 0 and below 1, not {validation}")
    if root.is_file():
        table = read_label_table(root)
        images = [path for groups in table.values() for paths in groups.values() for path in paths]
        train, held, held_in = table.get("train") or table.get("", {}), table.get("val", {}), root
        if len(train) < 2:
            raise ValueError(f"{root} needs images to train on for each of two or more classes")
    else:
        images = sorted(image_files(root))
        splits = _split_folders(root, _by_subfolder(root, images))
        train_folder, held_in = splits.get("train", root), splits.get("val", root)
        train, held = _by_subfolder(train_folder, images), _by_subfolder(held_in, images) if "val" in splits else {}
        if len(train) < 2:
            raise ValueError(f"{train_folder} needs a folder of images for each of two or more classes")
    classes = list(train)
    if unknown := held.keys() - train.keys():
        raise ValueError(f"{held_in} has classes that are not trained: {', '.join(sorted(unknown))}")
    if not held:
        random = np.random.default_rng(seed)
        for name, paths in train.items():
            shuffled = [paths[index] for index in random.permutation(len(paths))]
            count = min(round(validation * len(paths)), len(paths) - 1)
            held[name], train[name] = shuffled[:count], shuffled[count:]

    def labelled(groups: Groups) -> Examples:
        return [(path, label) for label, name in enumerate(classes) for path in groups.get(name, [])]

    used = {path for groups in (train, held) for paths in groups.values() for path in paths}
    return ClassFolders(classes, labelled(train), labelled(held), [path for path in images if path not in used])


def read_held_out(folder: PathLike, split: str | None, classes: list[str]) -> tuple[str, Groups]:
    """The images to score a model of these classes on, after words that say which they are."""
    root = _checked_root(folder)
    if root.is_file():
        table = read_label_table(root)
        if "" in table and not split:
            return str(root), table[""]
        name = _split_to_score(root, list(table), split)
        return f"{root}, split {name}", table[name]

    images = sorted(image_files(root))
    groups = _by_subfolder(root, images)
    if split or (_may_hold_splits(root, groups) and not groups.keys() <= set(classes)):
        name = _split_to_score(root, list(groups), split)
        root, images = _unwrapped(root / name, groups[name]), groups[name]
        groups = _by_subfolder(root, images)
    if not groups:
        raise ValueError(f"{root} needs a folder of images for each class. If it has no labels, name another split")
    loose = len(images) - sum(map(len, groups.values()))
    return str(root) + (f", without {loose} that are in no class's folder" if loose else ""), groups


def _checked_root(folder: PathLike) -> Path:
    root = as_path(folder)
    if not root.is_dir() and not (root.is_file() and root.suffix.lower() in (".csv", ".tsv", ".txt")):
        raise NotADirectoryError(f"{root} is not a folder, nor a CSV file")
    return root


def _split_to_score(root: Path, names: list[str], wanted: str | None) -> str:
    if wanted in names:
        return str(wanted)
    for kind in [split_kind(wanted)] if wanted else ["test", "val"]:
        found = _named_as(kind, names) if kind else []
        if len(found) > 1:
            raise ValueError(f"both {found[0]} and {found[1]} in {root} look like the {kind} split: name one")
        if found:
            return found[0]
    raise ValueError(f"{root} has no split {wanted or 'test or val'}: it has {abridged(names) or 'none'}")


def _by_subfolder(folder: Path, images: list[Path]) -> Groups:
    groups: Groups = {}
    depth = len(folder.parts)
    for path in images:
        parts = path.parts
        if len(parts) > depth + 1 and parts[:depth] == folder.parts:
            groups.setdefault(parts[depth], []).append(path)
    return groups


def _split_folders(root: Path, groups: Groups) -> dict[str, Path]:
    """The folders of the train and val splits, or nothing if the root's subfolders are classes."""
    if not _may_hold_splits(root, groups):
        return {}
    train, val, test = (_named_as(kind, groups) for kind in ("train", "val", "test"))
    has_other_folders = not all(map(split_kind_within, groups))
    has_second_split = any(split_kind(name) or _holds_classes(root / name, groups[name]) for name in val + test)
    # In `learn/cat test/cat` nothing is called train, and in `bus car train/steam train/diesel` it may be a vehicle.
    if not train or (has_other_folders and not has_second_split):
        doubtful = (train or val or test)[0]
        raise ValueError(
            f"{root / doubtful} may be a split or a class. If {root} holds splits, give the one to train on as the "
            f"folder; if it holds classes, rename {doubtful} or move its images out of its subfolders"
        )
    folders = {}
    for kind, names in (("train", train), ("val", val)):
        if len(names) > 1:
            raise ValueError(f"both {names[0]} and {names[1]} in {root} look like the {kind} split: rename one")
        if names:
            folders[kind] = _unwrapped(root / names[0], groups[names[0]])
    return folders


def _may_hold_splits(root: Path, groups: Groups) -> bool:
    """One name alone does not tell: `bus car train` and `freight_train passenger_train` are classes."""
    kinds = [split_kind_within(name) for name in groups]
    # As in `train/cat train/dog`.
    one_holds_classes = any(_holds_classes(root / name, groups[name]) for name in groups if split_kind_within(name))
    # As in `train test unsorted`.
    two_are_called_so = len({split_kind(name) for name in groups} - {None}) > 1
    # As in `seg_train seg_test`.
    all_are_named_alike = all(kinds) and len(set(kinds)) > 1
    return one_holds_classes or two_are_called_so or all_are_named_alike


def _holds_classes(folder: Path, images: list[Path]) -> bool:
    return len(_by_subfolder(_unwrapped(folder, images), images)) > 1


def _unwrapped(folder: Path, images: list[Path]) -> Path:
    """Unpacking an archive often leaves one more level, as in `train/train/cat` or `train/images/cat`."""
    names = list(_by_subfolder(folder, images))
    is_wrapper = len(names) == 1 and (split_kind_within(names[0]) or names[0].lower() in ("images", "data"))
    return _unwrapped(folder / names[0], images) if is_wrapper else folder


def _named_as(kind: str, names: Iterable[str]) -> list[str]:
    """The subfolders that look like one kind of split. One called just `train` wins over `train_masks`."""
    named = [name for name in names if split_kind_within(name) == kind]
    return [name for name in named if split_kind(name)] or named
