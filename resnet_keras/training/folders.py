"""A folder per class, possibly inside a folder per split."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from resnet_keras.utils.files import PathLike, as_path
from resnet_keras.utils.images import image_files
from resnet_keras.utils.splits import split_kind, split_kind_within

Examples = list[tuple[Path, int]]
Groups = dict[str, list[Path]]  # images, by the name of the subfolder that they are in


@dataclass(frozen=True)
class ClassFolders:
    classes: list[str]
    train: Examples
    validation: Examples
    unused: list[Path]  # images in a test split, or in no class's folder


def read_class_folders(folder: PathLike, validation: float, seed: int) -> ClassFolders:
    """Use the folder's own training and validation splits; where it has none, hold out a share of each class."""
    root = as_path(folder)
    if not root.is_dir():
        raise NotADirectoryError(f"{root} is not a folder")
    if not 0 <= validation < 1:
        raise ValueError(f"the validation share must be at least 0 and below 1, not {validation}")
    images = sorted(image_files(root))
    splits = _split_folders(root, _by_subfolder(root, images))
    train_folder = splits.get("train", root)
    train = _by_subfolder(train_folder, images)
    if len(train) < 2:
        raise ValueError(f"{train_folder} needs a folder of images for each of two or more classes")
    classes = list(train)

    held = _by_subfolder(splits["val"], images) if "val" in splits else {}
    if unknown := held.keys() - train.keys():
        raise ValueError(f"{splits['val']} has classes that are not trained: {', '.join(sorted(unknown))}")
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


def _by_subfolder(folder: Path, images: list[Path]) -> Groups:
    groups: Groups = {}
    depth = len(folder.parts)
    for path in images:
        parts = path.parts
        if len(parts) > depth + 1 and parts[:depth] == folder.parts:
            groups.setdefault(parts[depth], []).append(path)
    return groups


def _split_folders(root: Path, groups: Groups) -> dict[str, Path]:
    """The folder of each split, or nothing if the subfolders are classes.

    A name alone does not tell, since `train` is also a vehicle. A split is known by the class folders inside it.
    """
    kinds = {name: split_kind_within(name) for name in groups}
    holds_classes = {name for name in groups if kinds[name] and len(_by_subfolder(root / name, groups[name])) > 1}
    plain_kinds = {split_kind(name) for name in groups} - {None}
    all_named_as_splits = all(kinds.values()) and len(set(kinds.values())) > 1
    if not holds_classes and len(plain_kinds) < 2 and not all_named_as_splits:
        return {}

    def folders_of(kind: str) -> list[str]:
        """A folder called just `train` wins over one called `train_masks`."""
        named = [name for name in groups if kinds[name] == kind]
        return [name for name in named if split_kind(name)] or named

    others = [name for name in groups if not kinds[name]]
    if not folders_of("train") or (others and not folders_of("val") and not folders_of("test")):
        doubtful = min(holds_classes or filter(kinds.get, groups))
        raise ValueError(
            f"{root / doubtful} may be a split or a class. If {root} holds splits, give the one to train on as the "
            f"folder; if it holds classes, rename {doubtful} or move its images out of its subfolders"
        )
    for kind in ("train", "val"):
        if len(names := folders_of(kind)) > 1:
            raise ValueError(f"both {names[0]} and {names[1]} in {root} look like the {kind} split: rename one")
    return {kind: root / name for kind in ("train", "val") for name in folders_of(kind)}
