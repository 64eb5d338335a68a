"""Knowing a run's weights and images by their content, so that a changed one never passes for the old."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from resnet_keras.utils.bit_depth import Range
from resnet_keras.utils.files import PathLike, file_digest
from resnet_keras.utils.images import all_or_error, check_depth
from resnet_keras.utils.pixels import checked_range
from resnet_keras.utils.read_ahead import read_ahead
from resnet_keras.weights.opening import open_weights
from resnet_keras.weights.presets import PRESETS


class Inputs(NamedTuple):
    weights: str | None  # a preset's name, or a file's digest
    images: list[str]  # the digest of each
    value_range: Range | None  # the stated one, or else the one that the weights were trained with


def read_inputs(
    weights: PathLike | None, paths: Sequence[Path], value_range: Sequence[float] | None, part: str | None = None
) -> Inputs:
    """Read all that a run starts from. An image of a depth that cannot be told raises an ImageError now."""
    chosen_range = checked_range(value_range)
    if weights is None or weights == "imagenet" or weights in PRESETS:
        identity = None if weights is None else str(weights)
    else:
        with open_weights(weights, part) as file:
            # The pixels count too, since they may come from a config file beside the weights.
            identity = digest([file_digest(file.path), file.pixels])
            chosen_range = chosen_range or (file.pixels.value_range if file.pixels else None)

    def checked_digest(path: Path) -> str:
        check_depth(path, chosen_range)
        return file_digest(path)

    return Inputs(identity, all_or_error(list(paths), read_ahead(checked_digest, paths, 64)), chosen_range)


def digest(parts: Iterable[object]) -> str:
    """A short text that changes when any of the parts does."""
    return hashlib.sha256("\n".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]
