"""Walking an HDF5 file without ever leaving it."""

import math
import struct
from typing import IO, Any

import h5py
import numpy as np

from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.formats.contents import StoredTensor, within_limit


def open_file(stream: IO[bytes]) -> h5py.File:
    return h5py.File(_CheckedStream(stream), "r")


class _CheckedStream:
    """libhdf5 loops for ever on a string heap in which a size is damaged, so each heap is checked as it is read."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.read, self.seek, self.tell = stream.read, stream.seek, stream.tell

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), self._stream.readinto(buffer)
        if memoryview(buffer)[:5].tobytes() == b"GCOL\x01":
            self._check_heap(start)
            self.seek(start + count)
        return count

    def _check_heap(self, start: int) -> None:
        def header(offset: int) -> tuple[int, int]:
            self.seek(start + offset)
            return struct.unpack("<H6xQ", self.read(16))

        offset, (_, end) = 16, header(0)
        while offset + 16 <= end:
            index, size = header(offset)
            length = 16 + -(-size // 8) * 8 if index else size  # entry 0 is the free space, header included
            if not 16 <= length <= end - offset:
                raise WeightsError("it is damaged (a heap of strings has an impossible size)")
            offset += length


class EntryOpener:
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

    def tensor(self, group: h5py.Group, path: str) -> StoredTensor:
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

        return StoredTensor(dataset.shape, read)


def text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
