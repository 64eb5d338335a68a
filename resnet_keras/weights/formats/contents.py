"""What a reader finds in a file, before anything is known about the network in it."""

import json
import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from resnet_keras.graph.node import Node
from resnet_keras.network.facts import Facts
from resnet_keras.utils.errors import WeightsError

LIMITS = {
    "bytes in an archive, unpacked": 2 << 30,
    "bytes of JSON": 32 << 20,
    "bytes of Python source": 1 << 20,
    "bytes in a pickle": 64 << 20,
    "entries": 20_000,
    "levels of nesting": 16,
    "values in one tensor": 1 << 28,
}
_SHORTEST_HOLE = 1024  # values, which in float32 fill one block of a disk


def within_limit(count: int, what: str) -> None:
    if count > LIMITS[what]:
        raise WeightsError(f"it is past the limit of {LIMITS[what]:,} {what}")


@contextmanager
def reading() -> Iterator[None]:
    """Turn whatever a parser makes of a damaged file into a WeightsError."""
    try:
        yield
    except WeightsError:
        raise
    except PermissionError as error:
        raise WeightsError("there is no permission to read it") from error
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise WeightsError(f"it is damaged or cut short ({type(error).__name__}: {cause})") from error


def check_archive(archive: zipfile.ZipFile) -> None:
    within_limit(len(archive.infolist()), "entries")
    within_limit(sum(member.file_size for member in archive.infolist()), "bytes in an archive, unpacked")


def parse_json(text: str | bytes) -> Any:
    within_limit(len(text), "bytes of JSON")
    return json.loads(text)


@dataclass(frozen=True)
class StoredTensor:
    """An array whose shape is known, and whose data is read only on request."""

    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]

    def __post_init__(self) -> None:
        within_limit(math.prod(self.shape), "values in one tensor")

    def transposed(self, *axes: int) -> "StoredTensor":
        return StoredTensor(tuple(self.shape[axis] for axis in axes), lambda: self.read().transpose(axes))

    def flipped(self) -> "StoredTensor":
        return StoredTensor(self.shape, lambda: self.read()[::-1, ::-1])


def _has_hole(kernel: np.ndarray) -> bool:
    """Whether a kernel has a stretch of zeros that pruning does not explain.

    Pruning clears single values all over a kernel, or many whole rows, or everything. A broken download leaves one
    or two long runs, which begin or end in the middle of a row.
    """
    values = kernel.ravel(order="K")  # This is the order in the file.
    if kernel.ndim < 2 or values[::_SHORTEST_HOLE].all() or not values.any():
        return False
    runs = _runs_of_zeros(values)
    long_runs = runs[runs[:, 1] - runs[:, 0] >= _SHORTEST_HOLE]
    has_zeros_all_over = len(runs) - len(long_runs) > np.count_nonzero(values) / 1000
    if has_zeros_all_over or len(long_runs) > 2:
        return False
    # A row's length is a multiple of the input channels in PyTorch's layout, and of the filters in Keras's.
    inputs, filters = kernel.shape[-2:]
    return bool((long_runs % math.gcd(inputs, filters)).any())


def _runs_of_zeros(values: np.ndarray) -> np.ndarray:
    """The start and stop of each run, as (runs, 2)."""
    changes = np.diff(values == 0, prepend=False, append=False)
    return np.flatnonzero(changes).reshape(-1, 2)


@dataclass
class Contents:
    """What a reader found.

    Attributes:
        container: the kind of file, for people.
        layers: each weighted layer's tensors, in Keras's order and layout: kernel and bias, or gamma, beta, mean and
            variance.
        names: those of all layers, as far as the file lists the weightless ones.
        outer_names: in a `.weights.h5` with a nested ResNet, the groups of the layers outside that.
        nodes: the graph, if the file describes it.
        outputs: the keys, or else the layer names, of that graph's outputs.
        facts: what the file, or a config beside it, says outright.
        notes: the facts that each of our own layers has stored, by its name.
        keras_version: that of the writer, if the file names it.
        is_nested: whether the ResNet was a model inside another, which hides its weightless layers.
        is_unnamed: whether the layers' names were worked out from their order.
        has_converted_kernels: whether the kernels were stored in Theano's way, which Keras 3 cannot load itself.
        lists_in_order: whether `names` are in the order in which the model ran its layers.
        is_from_pytorch: whether it is a state dict.
        part: the network that was chosen, where it holds several.
    """

    container: str
    layers: dict[str, list[StoredTensor]] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    outer_names: list[str] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    facts: Facts = field(default_factory=Facts)
    notes: dict[str, Facts] = field(default_factory=dict)
    keras_version: str = ""
    is_nested: bool = False
    is_unnamed: bool = False
    has_converted_kernels: bool = False
    lists_in_order: bool = False
    is_from_pytorch: bool = False
    part: str | None = None

    def record(self, facts: Facts) -> None:
        """Add facts, which win over those that are known so far."""
        self.facts = self.facts.updated(facts)

    def arrays(self, name: str) -> list[np.ndarray]:
        """Read a layer's tensors as float32."""
        with reading(), np.errstate(all="ignore"):
            stored = [tensor.read() for tensor in self.layers[name]]
            arrays = [np.asarray(array, np.float32) for array in stored]
        if stored[0].dtype.kind in "iub" and stored[0].ndim > 1:
            raise WeightsError(f"{name} is quantised to {stored[0].dtype}")
        if not all(np.isfinite(array).all() for array in arrays):
            raise WeightsError(f"{name} holds NaN or infinity")
        no_variance = len(arrays) == 4 and arrays[0].ndim == 1 and not arrays[3].any()
        if no_variance or _has_hole(arrays[0]):
            raise WeightsError(f"it is damaged: {name} holds a stretch of zeros, as a broken download leaves")
        return arrays

    def add(self, name: str, tensors: list[StoredTensor]) -> None:
        """Add a layer. Nested models may repeat a name, which then gets an apostrophe."""
        self.names.append(name)
        if tensors:
            while name in self.layers:
                name += "'"
            self.layers[name] = tensors
