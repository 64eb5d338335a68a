"""The file that describes a YOLO data set: Ultralytics's `data.yaml`, or darknet's `obj.data`."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from resnet_keras.detection.data.folder import split_named_in
from resnet_keras.detection.data.records import laid_out_as, read_lines
from resnet_keras.detection.data.splitting import same_split
from resnet_keras.utils.delimited import read_text
from resnet_keras.utils.errors import AnnotationError
from resnet_keras.utils.files import as_path
from resnet_keras.utils.splits import split_kind


class Config(NamedTuple):
    root: Path  # the folder that its paths count from
    splits: dict[str, list[str]]  # each one's image folders, or lists of images
    names: dict[int, str]
    has_keypoints: bool = False


def is_config(path: Path) -> bool:
    if path.suffix.lower() not in (".yaml", ".yml", ".data") or not path.is_file():
        return False
    lists_classes = any(re.match(rb"\W{0,3}(names|nc)\s*[:=]", line.lower()) for line in path.read_bytes().splitlines())
    return lists_classes or path.name.lower() == "data.yaml"


def read(path: Path) -> Config:
    with laid_out_as("YOLO", path):
        settings = {key.strip().lower(): value for key, value in _settings(path).items()}
        listed = {key: value for key, value in settings.items() if split_kind(key) and value not in ("", "null", "~")}
        splits = {key: [value] if isinstance(value, str) else list(value) for key, value in listed.items()}
        names = settings.get("names", [])
        if isinstance(names, str):  # This is the path of a list.
            listing = follow(names, path.parent)
            names = [line for _, line in read_lines(listing)] if listing else []
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        root = follow(settings.get("path", ""), path.parent)
        return Config(
            root or path.parent,
            splits,
            {int(number): name.strip() for number, name in numbered},
            "kpt_shape" in settings,
        )


def follow(entry: str, root: Path) -> Path | None:
    """Where a config's path leads. It may be that of another computer, so failing all else its longest end counts."""
    stated = as_path(entry.replace("\\", "/"))
    names = [name for name in stated.parts if name not in ("/", "..")]
    # The end of `valid/images` that has lost the split's name would be another folder.
    ends = [names[start:] for start in range(1, len(names))]
    own_ends = (end for end in ends if split_named_in(*reversed(end)) == split_named_in(*reversed(names)))
    # Roboflow's paths begin with a stray `../`, and darknet's count from the folder above.
    exact = (_walk(root, names), root / stated, _walk(root / "..", names) if len(names) > 1 else None)
    places = (*exact, *(_walk(root, end) for end in own_ends)) if names else (root / stated,)
    return next((Path(os.path.normpath(path)) for path in places if path and path.exists()), None)


def _walk(folder: Path, names: list[str]) -> Path | None:
    """The path below a folder, as Windows would find it, in any letter case. `val` finds `valid` too."""
    for name in names:
        if (folder / name).exists():
            folder /= name
        elif folder.is_dir() and (alike := [path for path in folder.iterdir() if same_split(path.name, name)]):
            folder = min(alike)
        else:
            return None
    return folder


def _settings(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".data":
        return {key: value.strip() for key, _, value in (line.partition("=") for _, line in read_lines(path))}
    try:
        return yaml.load(read_text(path), yaml.BaseLoader)  # It keeps every value as text, so `no` can be a class.
    except yaml.YAMLError as error:
        raise AnnotationError(f"{path}: {error}") from error
