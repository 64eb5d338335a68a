"""A run's folder: its settings, its last checkpoint, and its result."""

import hashlib
import json
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import filelock
import keras
import numpy as np
import tensorflow as tf

from resnet_keras import devices
from resnet_keras.files import PathLike, atomic
from resnet_keras.training.devices import is_chief


class Run:
    """Entering claims the folder. One that holds another run is refused; one that holds this run is resumed.

    Only the chief writes. To resume on several machines, all must see the same folder.
    """

    def __init__(
        self, folder: PathLike, result: str, settings: dict[str, Any], strategy: tf.distribute.Strategy
    ) -> None:
        self.folder, self.strategy, self.chief = Path(folder).expanduser(), strategy, is_chief(strategy)
        self.result = self.folder / result
        self._settings = json.loads(json.dumps(settings, default=str))
        self._lock = filelock.FileLock(self.folder / ".lock", blocking=False)

    def __enter__(self) -> Self:
        record = self.folder / "run.json"
        if record.exists():
            before = json.loads(record.read_text())
            if changed := [key for key in before | self._settings if before.get(key) != self._settings.get(key)]:
                raise FileExistsError(
                    f"{self.folder} holds another run (other {', '.join(changed)}): choose a new folder"
                )
        elif self.result.exists() or any(self.folder.glob("*.checkpoint.npz")):
            raise FileExistsError(f"{self.folder} holds another run's files: choose a new folder")
        if self.chief:
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except filelock.Timeout:
                raise FileExistsError(f"another process is training in {self.folder}") from None
            for leftover in self.folder.glob(".partial-*"):  # from a kill during a write
                shutil.rmtree(leftover)
            with atomic(record) as scratch:
                scratch.write_text(json.dumps(self._settings, indent=1))
        replicas = self.strategy.num_replicas_in_sync
        self.say(f"{self.result} is already trained" if self.finished else f"Training on {devices.describe()}")
        if replicas > 1:
            self.say(f"Sharing each batch among {replicas} devices")
        return self

    def __exit__(self, *error: object) -> None:
        if self.chief and not self.finished and not any(self.folder.glob("*.checkpoint.npz")):
            (self.folder / "run.json").unlink()  # nothing to resume, so the folder is free for other settings
        self._lock.release()

    @property
    def finished(self) -> bool:
        return self.result.exists()

    def say(self, message: object) -> None:
        if self.chief:
            print(message, file=sys.stderr)

    def has(self, name: str) -> bool:
        return self._path(name).exists()

    def store(self, name: str, arrays: list[np.ndarray]) -> None:
        if self.chief:
            with atomic(self._path(name)) as scratch:
                np.savez(scratch, *arrays)

    def stored(self, name: str) -> list[np.ndarray]:
        with np.load(self._path(name)) as file:
            return [file[f"arr_{index}"] for index in range(len(file))]

    def finish(self, model: keras.Model) -> None:
        """Write the result, which takes the place of the checkpoints."""
        if self.chief:
            with atomic(self.result) as scratch:
                model.save(scratch)
            for path in self.folder.glob("*.checkpoint.npz"):
                path.unlink()
        self.say(f"Wrote {self.result}")

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.checkpoint.npz"


def digest(parts: Iterable[object]) -> str:
    """A short text that changes when the data does."""
    return hashlib.sha256("\n".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]
