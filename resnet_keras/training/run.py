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

from resnet_keras.training import history
from resnet_keras.training.strategy import Devices
from resnet_keras.utils import hardware
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.files import SCRATCH_PREFIX, PathLike, as_path, atomic
from resnet_keras.utils.run_files import RECORD
from resnet_keras.weights.formats.contents import reading

FORMAT_VERSION = 3
_PHASES = ("features", "head", "stages", "detector", "best")
# A record has these beside its settings once a finished run has been asked for more epochs.
_GOES_ON_FROM = "goes on from epoch"  # until those are done
BEGAN_BY_THE_CLOCK = "began by the clock"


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
        earlier_epochs: those of the result that it goes on from, if it does.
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
        self.earlier_epochs: int | None = None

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
            for name in (RECORD, history.TABLE, history.PICTURE):
                (self.folder / name).unlink(missing_ok=True)
        self._lock.release()

    def _claim(self) -> None:
        """Record this run in a free folder, or make sure that the recorded run is this one."""
        if (recorded := read_record(self.folder)) is None:
            others = (self.result, self.folder / history.TABLE, self.folder / history.PICTURE)
            if any(path.exists() for path in others) or self._checkpoints():
                raise FileExistsError(f"{self.folder} holds another run's files: choose a new folder")
            self.history, self._recorded = history.History(self.folder), {"format": FORMAT_VERSION} | self._settings
            self._write_record()
            return
        (version, before), now = recorded, self._settings
        if version == 1:  # That format has no `mirror`, so such a run goes on with either value.
            now = now | self._format_1 | {"mirror": None}
        settings = [key for key in before | now if key not in (_GOES_ON_FROM, BEGAN_BY_THE_CLOCK)]
        changed = [key for key in settings if before.get(key) != now.get(key)]
        if set(changed) - {"epochs"}:
            raise FileExistsError(f"{self.folder} holds another run (other {', '.join(changed)}): choose a new folder")
        self.history, self._recorded = history.History(self.folder), {"format": version} | before
        if changed:
            self._lengthen(now["epochs"])
        self.earlier_epochs = self._recorded.get(_GOES_ON_FROM)
        if version == 1:
            self.say(f"{self._record} knows its images and weights only by name: if they changed, use a new folder")

    def _lengthen(self, epochs: int | None) -> None:
        is_timed = self._recorded["epochs"] is None
        planned = math.ceil(self.history.epochs) if is_timed else self._recorded["epochs"]
        is_finished = self.result.exists() and _GOES_ON_FROM not in self._recorded
        if is_timed and not is_finished:
            raise FileExistsError(f"{self.folder} holds a run by the clock (other epochs): finish it without epochs")
        if epochs is None or epochs <= planned or not self._may_lengthen:
            raise FileExistsError(
                f"{self.folder} holds a run of length {planned} (other epochs): ask for more, or choose a new folder"
            )
        if is_finished:
            self._recorded |= {_GOES_ON_FROM: planned} | ({BEGAN_BY_THE_CLOCK: True} if is_timed else {})
            for path in self._checkpoints() if self.chief else ():  # A kill at its very end may have left these.
                path.unlink()
        # Format 1 stands for the network and the schedule too, so such a run stays in it.
        self._recorded |= {"epochs": epochs, "format": 1 if self._recorded["format"] == 1 else FORMAT_VERSION}
        self._write_record()

    def _write_record(self) -> None:
        if self.chief:
            with atomic(self._record) as scratch:
                scratch.write_text(json.dumps(self._recorded, indent=1))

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
        curves = f", with {history.TABLE} and {history.PICTURE} beside it" if self.history.rows else ""
        self.say(f"Wrote {self.result}{curves}")

    def _path(self, phase: str) -> Path:
        return self.folder / f"{phase}.checkpoint.npz"

    def _checkpoints(self) -> list[Path]:
        return [self._path(phase) for phase in _PHASES if self.has(phase)]
