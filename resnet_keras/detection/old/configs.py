"""Finding and reading the file that holds a checkpoint's settings."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from resnet_keras.detection.canvas import LARGEST_SIZE
from resnet_keras.detection.data.class_lists import is_class_list
from resnet_keras.detection.old.pickles import MOST_BYTES, read_pickled_config
from resnet_keras.detection.old.projects import STRIDE, Choices
from resnet_keras.utils.delimited import read_text
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.files import is_hidden
from resnet_keras.utils.pixels import PIXELS
from resnet_keras.utils.tables import abridged

USUAL_NAMES = {"keras-frcnn": "config.pickle", "bubbliiiing": "voc_classes.txt"}
# bubbliiiing's project has these in its source.
ANCHOR_SIZES = (128, 256, 512)
_RATIOS = ((1, 1), (1, 2), (2, 1))


def configs_beside(checkpoint: Path, project: str, classes: int) -> list[Path]:
    """The files in a checkpoint's folder that may hold its settings. It has `classes`, not counting background."""
    files = sorted(path for path in checkpoint.parent.iterdir() if path.is_file() and not is_hidden(path))
    if project == "keras-frcnn":
        return [path for path in files if path.name.lower() == USUAL_NAMES[project]]
    lists = list(filter(is_class_list, files))
    return lists if len(lists) < 2 else [path for path in lists if len(_class_names(path, classes)) == classes] or lists


def read_pickle(path: Path) -> Choices:
    """What keras-frcnn's training script wrote."""
    if path.suffix.lower() == ".txt":
        raise WeightsError("keras-frcnn's checkpoints need their config.pickle, which also has the anchors and size")
    config = read_pickled_config(path)
    if isinstance(network := config.get("network"), str) and not network.startswith("resnet"):
        raise WeightsError(f"it is from a run with the backbone {network}, and the checkpoint holds a ResNet")

    def numbers(name: str, *shape: int | None) -> Any:
        if name not in config:
            raise WeightsError(f"it has no {name}")
        return _numbers(config[name], shape, name)

    if (stride := numbers("rpn_stride")) != STRIDE:
        raise WeightsError(f"its rpn_stride is {stride:g}, and a ResNet's is {STRIDE}")
    if not 32 <= (size := int(numbers("im_size"))) <= LARGEST_SIZE:
        raise WeightsError(f"its im_size must be from 32 to {LARGEST_SIZE}, not {size}")
    scales, ratios = numbers("anchor_box_scales", None), numbers("anchor_box_ratios", None, 2)
    return Choices(
        classes=_classes_in(config.get("class_mapping")),
        size=size,
        anchors=[[scale * width, scale * height] for scale in scales for width, height in ratios],
        anchor_scaling=numbers("std_scaling"),
        box_scaling=numbers("classifier_regr_std", 4),
        mean=numbers("img_channel_mean", 3),
        deviation=numbers("img_scaling_factor"),
    )


def _numbers(value: Any, shape: Sequence[int | None], name: str) -> Any:
    """A number, or nested lists of them, as floats. In `shape`, None stands for any length up to a hundred."""
    if shape and isinstance(value, list | tuple) and len(value) in ([shape[0]] if shape[0] else range(1, 101)):
        return [_numbers(part, shape[1:], name) for part in value]
    lowest = -math.inf if name == "img_channel_mean" else 0
    if not shape and isinstance(value, int | float) and lowest < value < 2**31:
        return float(value)
    raise WeightsError(f"its {name} is not in keras-frcnn's form, or holds an impossible number")


def _classes_in(mapping: Any) -> list[str]:
    """The scripts take the last index for background, whatever its name, and add it if there is no "bg"."""
    if not isinstance(mapping, dict) or not mapping:
        raise WeightsError("it has no class_mapping, which the training script fills in")
    names = {index: str(name) for name, index in mapping.items() if type(index) is int and isinstance(name, str | int)}
    if sorted(names) != list(range(len(mapping))):
        raise WeightsError("its class_mapping does not number the classes from 0 without a gap")
    return [names[index] for index in range(len(names) - ("bg" in mapping))]


def read_class_list(path: Path, classes: int, anchor_sizes: Sequence[float] | None) -> Choices:
    """The class names of bubbliiiing's project, with the rest as its source has it."""
    if path.suffix.lower() in (".pickle", ".pkl"):
        raise WeightsError("bubbliiiing's checkpoints need their list of classes, not a pickle")
    sizes = ANCHOR_SIZES if anchor_sizes is None else anchor_sizes
    if not all(0 < size < math.inf for size in sizes):
        raise ValueError(f"anchor_sizes must be pixels, such as {ANCHOR_SIZES}, not {anchor_sizes!r}")
    names = _class_names(path, classes)
    if len(set(names)) < len(names):
        raise WeightsError(f"it lists a class twice: {abridged([name for name in names if names.count(name) > 1])}")
    anchors = [[size * width, size * height] for width, height in _RATIOS for size in map(float, sizes)]
    return Choices(names, 600, anchors, 4.0, [8.0, 8.0, 4.0, 4.0], list(PIXELS["caffe"].mean), 1.0)


def _class_names(path: Path, classes: int) -> list[str]:
    """The project counts a blank line as a class, so such lines stay if the checkpoint has room for just them."""
    if path.stat().st_size > MOST_BYTES:
        raise WeightsError(f"it is past the limit of {MOST_BYTES:,} bytes for a list of classes")
    lines = [line.strip() for line in read_text(path).splitlines()]
    if len(lines) == classes:
        return [line or f"blank line {number}" for number, line in enumerate(lines, 1)]
    return [line for line in lines if line]
