"""Opening a saved detector."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from resnet_keras.detection.detector import Detector
from resnet_keras.detection.model import FasterRCNN
from resnet_keras.detection.old.checkpoints import Checkpoint, refuse_stated_settings
from resnet_keras.detection.old.model import OldDetector
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.files import PathLike, as_path
from resnet_keras.utils.run_files import DETECTOR, RESULTS_OF_RUNS, refuse_unfinished_run
from resnet_keras.weights.formats.contents import check_archive, parse_json, reading
from resnet_keras.weights.opening import open_weights

_DETECTORS: dict[str, type[Detector]] = {kind.__name__: kind for kind in (FasterRCNN, OldDetector)}


def load(
    path: PathLike,
    config: PathLike | None = None,
    *,
    sampling: str | None = None,
    anchor_sizes: Sequence[float] | None = None,
) -> Detector:
    """Open a saved detector, or a checkpoint of keras-frcnn or of bubbliiiing's project.

    Args:
        path: a `.keras` file, the folder of a finished run, or such a checkpoint.
        config: a checkpoint's `config.pickle`, or bubbliiiing's list of classes. None: the one beside it.
        sampling: "tf1" or "tf2", for the TensorFlow that trained a keras-frcnn checkpoint which does not tell.
        anchor_sizes: bubbliiiing's `anchors_size`, if it was changed from (128, 256, 512). No file records it.
    """
    path = _file_of(path)
    if not path.is_file():
        raise FileNotFoundError(f"there is no detector at {path}")
    if path.suffix.lower() != ".keras" and not holds_detector(path):
        with open_weights(path) as file:
            return Checkpoint(file).detector(config, sampling, anchor_sizes)
    try:
        class_name, arguments = _read_description(path)
        if class_name not in _DETECTORS:
            raise WeightsError(f"it holds a {class_name} model, not a detector")
        refuse_stated_settings(config, sampling, anchor_sizes)
        with reading():
            model = _DETECTORS[class_name].from_config(arguments)
            model.load_weights(path)
    except WeightsError as error:
        raise WeightsError(f"{path}: {error}") from error
    return model


def holds_detector(path: PathLike, kind: type[Detector] = Detector) -> bool:
    """Whether a `.keras` file or a run's folder holds a detector of this kind."""
    try:
        class_name, _ = _read_description(_file_of(path))
    except WeightsError:
        return False
    return class_name in _DETECTORS and issubclass(_DETECTORS[class_name], kind)


def _file_of(path: PathLike) -> Path:
    path = as_path(path)
    if not path.is_dir():
        return path
    refuse_unfinished_run(path)
    return next((path / name for name in RESULTS_OF_RUNS if (path / name).is_file()), path / DETECTOR)


def _read_description(path: Path) -> tuple[str, dict[str, Any]]:
    """The name of a saved model's class, and its config."""
    if not zipfile.is_zipfile(path):
        raise WeightsError("it is not a whole .keras file")
    with reading(), zipfile.ZipFile(path) as archive:
        check_archive(archive)
        saved = parse_json(archive.read("config.json"))
        return saved["class_name"], saved["config"]
