"""The file that describes a YOLO data set: Ultralytics's `data.yaml`, or darknet's `obj.data`."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from resnet_keras.detection.data.records import laid_out_as, read_lines, read_text
from resnet_keras.utils.errors import AnnotationError
from resnet_keras.utils.files import as_path
from resnet_keras.utils.splits import split_kind


class Config(NamedTuple):
    root: Path  # the folder that its paths count from
    splits: dict[str, list[str]]  # each one's image folders, or lists of images
    names: dict[int, str]
    has_keypoints: bool = False


def is_config(path: Path) -> bool:
    if path.suffix.lower() not in (".yaml", ".yml", ".data"):
        return False
    lists_classes = any(re.match(rb"\W{0,3}(names|nc)\s*[:=]", line.lower()) for line in path.read_bytes().splitlines())
    return lists_classes or path.name.lower() == "data.yaml"


def read(path: Path) -> Config:
    with laid_out_as("YOLO", path):
        settings = {key.strip().lower(): value for key, value in _settings(path).items()}
        listed = {key: value for key, value in settings.items() if split_kind(key) and value not in ("", "null", "~")}
        splits = {key: [value] if isinstance(value, str) else list(value) for key, value in listed.items()}
        names = settings.get("names", [])
        if isinstance(names, str):  # This is the path of a list, which is found as any other is.
            names = []
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        root = path.parent / as_path(settings.get("path", "").replace("\\", "/"))
        return Config(
            root if root.is_dir() else path.parent,
            splits,
            {int(number): name.strip() for number, name in numbered},
            "kpt_shape" in settings,
        )


def _settings(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".data":
        return {key: value.strip() for key, _, value in (line.partition("=") for _, line in read_lines(path))}
    try:
        return yaml.load(read_text(path), yaml.BaseLoader)  # It keeps every value as text, so `no` can be a class.
    except yaml.YAMLError as error:
        raise AnnotationError(f"{path}: {error}") from error
