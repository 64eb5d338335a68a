"""A run's folder: its settings, its last checkpoint, and its result."""

import json
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import filelock
import keras
import numpy as np

from resnet_keras.training.strategy import Devices
from resnet_keras.utils import hardware
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.files import SCRATCH_PREFIX, PathLike, as_path, atomic
from resnet_keras.weights.formats.contents import reading

FORMAT_VERSION = 2
_PHASES = ("features", "head", "stages", "detector", "best")
_RECORD = "run.json"


def read_record(folder: PathLike) -> tuple[int, dict[str, Any]] | None:
    """The format and the settings of the run in a folder, if it holds one."""
    path = as_path(folder) / _RECORD
    if not path.exists():
        return None
    try:
        settings = dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is damaged, so nothing tells which run its folder holds: choose a new folder"
        ) from error
    version = settings.pop("format", 1)
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}")
    return version, settings


class Run:
    """Entering claims the folder. One that holds another run is refused; one that holds this run is resumed.

    Only the chief writes. To resume on several machines, all must see the same folder.

    Args:
        folder: where the run is kept.
        result: the name of the trained model's file in it.
        settings: all that makes this run differ from another, as plain values.
        devices: those that it trains on.
        format_1: the settings that a folder of format 1 records in another way. It knew files by name, not content.
    """

    def __init__(
        self,
        folder: PathLike,
        result: str,
        settings: dict[str, Any],
        devices: Devices,
        format_1: dict[str, Any] | None = None,
    ) -> None:
        self.folder, self.devices, self.chief = as_path(folder), devices, devices.is_chief
        self.result, self._record = self.folder / result, self.folder / _RECORD
        self._settings, self._format_1 = json.loads(json.dumps([settings, format_1 or {}], default=str))
        self._lock = filelock.FileLock(self.folder / ".resnet-keras.lock")

    def __enter__(self) -> Self:
        if self.chief:
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=0)
            except filelock.Timeout:
                raise FileExistsError(f"another process is training in {self.folder}") from None
        try:
            self._refuse_another_run()
            if self.chief:
                for leftover in self.folder.glob(f"{SCRATCH_PREFIX}*"):  # from a kill during a write
                    shutil.rmtree(leftover)
            if self.chief and not self._record.exists():
                with atomic(self._record) as scratch:
                    scratch.write_text(json.dumps({"format": FORMAT_VERSION} | self._settings, indent=1))
        except BaseException:
            self._lock.release()
            raise
        self.say(f"{self.result} is already trained" if self.finished else f"Training on {hardware.describe()}")
        if self.devices.count > 1:
            self.say(f"Sharing each batch among {self.devices.count} devices")
        return self

    def __exit__(self, *error: object) -> None:
        if self.chief and not self.finished and not self._checkpoints():
            self._record.unlink(missing_ok=True)  # nothing to resume, so the folder is free for other settings
        self._lock.release()

    def _refuse_another_run(self) -> None:
        if (recorded := read_record(self.folder)) is None:
            if self.result.exists() or self._checkpoints():
                raise FileExistsError(f"{self.folder} holds another run's files: choose a new folder")
            return
        (version, before), now = recorded, self._settings
        if version == 1:  # That format has no `mirror`, so such a run goes on with either value.
            now = now | self._format_1 | {"mirror": None}
        if changed := [key for key in before | now if before.get(key) != now.get(key)]:
            raise FileExistsError(f"{self.folder} holds another run (other {', '.join(changed)}): choose a new folder")
        if version == 1:
            self.say(f"{self._record} knows its images and weights only by name: if they changed, use a new folder")

    @property
    def finished(self) -> bool:
        return self.result.exists()

    def say(self, message: object) -> None:
        if self.chief:
            print(message, file=sys.stderr)

    def has(self, phase: str) -> bool:
        return self._path(phase).exists()

    def store(self, phase: str, arrays: list[np.ndarray]) -> None:
        if self.chief:
            with atomic(self._path(phase)) as scratch:
                np.savez(scratch, *arrays)

    def stored(self, phase: str, shapes: Sequence[Sequence[int]]) -> list[np.ndarray]:
        """The arrays of a phase's checkpoint, which must have these shapes."""
        path = self._path(phase)
        try:
            with reading(), path.open("rb") as stream, np.load(stream) as file:
                arrays = [file[f"arr_{index}"] for index in range(len(file))]
            if [array.shape for array in arrays] != [tuple(shape) for shape in shapes]:
                raise WeightsError("its arrays do not fit this run's data, network and precision")
        except WeightsError as error:
            raise WeightsError(f"{path}: {error}. Delete that checkpoint to repeat its part of the run") from error
        return arrays

    def open_result(self, load: Callable[[Path], keras.Model]) -> keras.Model:
        """The model of a finished run."""
        try:
            with reading():
                return load(self.result)
        except WeightsError as error:
            raise WeightsError(f"{self.result} is damaged: delete it to train again") from error

    def finish(self, model: keras.Model) -> None:
        """Write the result, which takes the place of the checkpoints."""
        if self.chief:
            with atomic(self.result) as scratch:
                model.save(scratch)
            for path in self._checkpoints():
                path.unlink()
        self.say(f"Wrote {self.result}")

    def _path(self, phase: str) -> Path:
        return self.folder / f"{phase}.checkpoint.npz"

    def _checkpoints(self) -> list[Path]:
        return [self._path(phase) for phase in _PHASES if self.has(phase)]
