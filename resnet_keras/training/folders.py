"""A folder per class."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from resnet_keras.files import PathLike
from resnet_keras.images import image_files

Examples = list[tuple[Path, int]]


@dataclass(frozen=True)
class ClassFolders:
    classes: list[str]
    train: Examples
    validation: Examples


def read_class_folders(folder: PathLike, validation: float, seed: int) -> ClassFolders:
    """Hold out a share of each class; or, where the folder has `train` and `val` in it, use those."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise NotADirectoryError(f"{root} is not a folder")
    if not 0 <= validation < 1:
        raise ValueError(f"the validation share must be at least 0 and below 1, not {validation}")
    splits = {path.name.lower(): path for path in root.iterdir() if path.is_dir()}
    train = _by_class(splits.get("train", root))
    if len(train) < 2:
        raise ValueError(f"{splits.get('train', root)} needs a folder of images for each of two or more classes")
    classes = list(train)

    given = next((splits[name] for name in ("val", "valid", "validation") if name in splits), None)
    if given and "train" in splits:
        held = _by_class(given)
        if unknown := held.keys() - train.keys():
            raise ValueError(f"{given} has classes that are not trained: {', '.join(sorted(unknown))}")
    else:
        random, held = np.random.default_rng(seed), {}
        for name, paths in train.items():
            shuffled = [paths[index] for index in random.permutation(len(paths))]
            count = min(round(validation * len(paths)), len(paths) - 1)
            held[name], train[name] = shuffled[:count], shuffled[count:]
    examples = ([(path, classes.index(name)) for name in part for path in part[name]] for part in (train, held))
    return ClassFolders(classes, *examples)


def _by_class(root: Path) -> dict[str, list[Path]]:
    folders = (path for path in sorted(root.iterdir()) if path.is_dir() and not path.name.startswith((".", "__")))
    return {path.name: files for path in folders if (files := sorted(image_files(path)))}
