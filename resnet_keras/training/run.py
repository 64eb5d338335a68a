"""A run's folder: its settings, its last checkpoint, its history and its result."""

import json
import math
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import filelock
import keras
import numpy as np

from resnet_keras.training.history import HISTORY_FILES, History
from resnet_keras.training.strategy import Devices
from resnet_keras.utils import hardware
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.files import SCRATCH_PREFIX, PathLike, as_path, atomic
from resnet_keras.utils.run_files import RECORD
from resnet_keras.weights.formats.contents import reading

FORMAT_VERSION = 3
_FIRST_FORMAT_WITH_A_HISTORY = 3
_PHASES = ("features", "head", "stages", "detector", "best")
# A record has these beside its settings once a finished run has been asked for more epochs.
_GOES_ON_FROM = "goes on from epoch"  # until those are done
BEGAN_BY_THE_CLOCK = "began by the clock"
# Format 1 stands for the network and the schedule too, so such a run stays in it, and notes this when it goes on.
_HAS_A_HISTORY = "has a history"
_NOTES = (_GOES_ON_FROM, BEGAN_BY_THE_CLOCK, _HAS_A_HISTORY)


def read_record(folder: PathLike) -> tuple[int, dict[str, Any]] | None:
    """The format and the settings of the run in a folder, if it holds one."""
    path = as_path(folder) / RECORD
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

    So is one that holds this run with fewer "epochs". If that is finished, its result stays until the new one is.

    Only the chief writes. To resume on several machines, all must see the same folder.

    Args:
        folder: where the run is kept.
        result: the name of the trained model's file in it.
        settings: all that makes this run differ from another, as plain values.
        devices: those that it trains on.
        format_1: the settings that a folder of format 1 records in another way. It knew files by name, not content.
        may_lengthen: whether the user has stated the epochs. A default never makes a run go on.

    Attributes:
        history: the figures of its epochs.
    """

    def __init__(
        self,
        folder: PathLike,
        result: str,
        settings: dict[str, Any],
        devices: Devices,
        format_1: dict[str, Any] | None = None,
        may_lengthen: bool = False,
    ) -> None:
        self.folder, self.devices, self.chief = as_path(folder), devices, devices.is_chief
        self.result, self._record = self.folder / result, self.folder / RECORD
        self._settings, self._format_1 = json.loads(json.dumps([settings, format_1 or {}], default=str))
        self._lock = filelock.FileLock(self.folder / ".resnet-keras.lock")
        self._may_lengthen = may_lengthen
        self.history = History(self.folder)

    def __enter__(self) -> Self:
        if self.chief:
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=0)
            except filelock.Timeout:
                raise FileExistsError(f"another process is training in {self.folder}") from None
        try:
            self._claim()
            if self.chief:
                for leftover in self.folder.glob(f"{SCRATCH_PREFIX}*"):  # from a kill during a write
                    shutil.rmtree(leftover)
        except BaseException:
            self._lock.release()
            raise
        self.say(f"{self.result} is already trained" if self.finished else f"Training on {hardware.describe()}")
        if self.earlier_epochs is not None:
            self.say(f"Going on from {self.result}, after {self.earlier_epochs} epochs")
        if self.devices.count > 1:
            self.say(f"Sharing each batch among {self.devices.count} devices")
        return self

    def __exit__(self, *error: object) -> None:
        if self.chief and not self.result.exists() and not self._checkpoints():
            # There is nothing to resume, so the folder is free for another run.
            for name in (RECORD, *HISTORY_FILES):
                (self.folder / name).unlink(missing_ok=True)
        self._lock.release()

    def _claim(self) -> None:
        """Record this run in a free folder, or make sure that the recorded run is this one."""
        if (recorded := read_record(self.folder)) is None:
            if self.result.exists() or self._history_files() or self._checkpoints():
                raise FileExistsError(f"{self.folder} holds another run's files: choose a new folder")
            self._recorded: dict[str, Any] = {"format": FORMAT_VERSION} | self._settings
            self._write_record()
            return
        (version, before), now = recorded, self._settings
        if version == 1:  # That format has no `mirror`, so such a run goes on with either value.
            now = now | self._format_1 | {"mirror": None}
        changed = [key for key in before | now if key not in _NOTES and before.get(key) != now.get(key)]
        if set(changed) - {"epochs"}:
            raise FileExistsError(f"{self.folder} holds another run (other {', '.join(changed)}): choose a new folder")
        self._recorded = {"format": version} | before
        if version >= _FIRST_FORMAT_WITH_A_HISTORY or _HAS_A_HISTORY in before:
            self.history = History.stored_in(self.folder)
        elif changed or not self.finished:
            self._begin_a_history(version)
        if changed:
            self._lengthen(now["epochs"])
        if self._recorded != {"format": version} | before:
            self._write_record()
        if version == 1:
            self.say(f"{self._record} knows its images and weights only by name: if they changed, use a new folder")

    def _begin_a_history(self, version: int) -> None:
        """An earlier format had none, so any file of those names is the user's own."""
        if taken := self._history_files():
            raise FileExistsError(f"the run would replace {taken[0]}, which it did not write: move that away")
        self._recorded |= {_HAS_A_HISTORY: True} if version == 1 else {"format": FORMAT_VERSION}

    def _lengthen(self, epochs: int | None) -> None:
        is_timed = self._recorded["epochs"] is None
        planned = math.ceil(self.history.epochs) if is_timed else self._recorded["epochs"]
        if is_timed and not self.finished:
            raise FileExistsError(f"{self.folder} holds a run by the clock (other epochs): finish it without epochs")
        if epochs is None or epochs <= planned or not self._may_lengthen:
            raise FileExistsError(
                f"{self.folder} holds a run of length {planned} (other epochs): ask for more, or choose a new folder"
            )
        if self.finished:
            self._recorded |= {_GOES_ON_FROM: planned} | ({BEGAN_BY_THE_CLOCK: True} if is_timed else {})
            for path in self._checkpoints() if self.chief else ():  # A kill at its very end may have left these.
                path.unlink()
        self._recorded["epochs"] = epochs

    def _write_record(self) -> None:
        if self.chief:
            with atomic(self._record) as scratch:
                scratch.write_text(json.dumps(self._recorded, indent=1))

    @property
    def earlier_epochs(self) -> int | None:
        """Those of the result that it goes on from, if it does."""
        return self._recorded.get(_GOES_ON_FROM)

    @property
    def finished(self) -> bool:
        return self.result.exists() and self.earlier_epochs is None

    def say(self, message: object) -> None:
        if self.chief:
            print(message, file=sys.stderr)

    def write_history(self) -> None:
        if self.chief:
            self.history.write()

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
            self.history.write()
            self.history.write_picture()
            with atomic(self.result) as scratch:
                model.save(scratch)
            if self._recorded.pop(_GOES_ON_FROM, None) is not None:
                self._write_record()
            for path in self._checkpoints():
                path.unlink()
        curves = f", with {' and '.join(HISTORY_FILES)} beside it" if self.history.rows else ""
        self.say(f"Wrote {self.result}{curves}")

    def _path(self, phase: str) -> Path:
        return self.folder / f"{phase}.checkpoint.npz"

    def _history_files(self) -> list[Path]:
        return [path for name in HISTORY_FILES if (path := self.folder / name).exists()]

    def _checkpoints(self) -> list[Path]:
        return [self._path(phase) for phase in _PHASES if self.has(phase)]
