"""Walking an HDF5 file without ever leaving it."""

import math
from typing import Any

import h5py
import numpy as np

from resnet_keras.checkpoints.contents import Tensor, within_limit
from resnet_keras.errors import WeightsError


class Walker:
    """Opens the entries of one file: hard links only, and only so many."""

    def __init__(self) -> None:
        self.opened = 0

    def child(self, group: h5py.Group, path: str) -> Any:
        parts = path.strip("/").split("/")
        within_limit(len(parts), "levels of nesting")
        self.opened += 1
        within_limit(self.opened, "entries")
        entry = group.id
        for part in map(str.encode, parts):
            if not entry.links.exists(part):
                raise WeightsError(f"{path} is missing from {group.name}")
            if entry.links.get_info(part).type != h5py.h5l.TYPE_HARD:
                raise WeightsError(f"{path} in {group.name} is an HDF5 link, and links are not followed")
            entry = h5py.h5o.open(entry, part)
        return h5py.Dataset(entry, readonly=True) if isinstance(entry, h5py.h5d.DatasetID) else h5py.Group(entry)

    def tensor(self, group: h5py.Group, path: str) -> Tensor:
        dataset = self.child(group, path)
        if dataset.is_virtual or dataset.external:
            raise WeightsError(f"{dataset.name} is a virtual dataset or uses external storage, which is not followed")
        within_limit(math.prod(dataset.chunks or ()), "values in one tensor")

        def read() -> np.ndarray:
            if dataset.dtype.kind not in "fiu":
                raise WeightsError(f"{dataset.name} holds {dataset.dtype}, not numbers")
            if dataset.size and not dataset.id.get_storage_size():
                raise WeightsError(f"the data of {dataset.name} was never written")
            return np.asarray(dataset[()])

        return Tensor(dataset.shape, read)


def text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
