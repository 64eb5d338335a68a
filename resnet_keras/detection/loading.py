"""Opening a saved detector."""

import zipfile
from pathlib import Path
from typing import Any

from resnet_keras.detection.model import FasterRCNN
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.files import PathLike, as_path
from resnet_keras.weights.formats.contents import check_archive, parse_json, reading

RESULT = "detector.keras"  # its name in a run's folder


def load(path: PathLike) -> FasterRCNN:
    """Open a saved detector.

    Args:
        path: a `.keras` file, or the folder of a finished run.
    """
    path = _file_of(path)
    if not path.is_file():
        raise FileNotFoundError(f"there is no detector at {path}")
    try:
        class_name, config = _read_description(path)
        if class_name != FasterRCNN.__name__:
            raise WeightsError(f"it holds a {class_name} model, not a detector")
        with reading():
            model = FasterRCNN.from_config(config)
            model.load_weights(path)
    except WeightsError as error:
        raise WeightsError(f"{path}: {error}") from error
    return model


def holds_detector(path: PathLike) -> bool:
    """Whether a file or a run's folder is one for `load`."""
    try:
        class_name, _ = _read_description(_file_of(path))
    except WeightsError:
        return False
    return class_name == FasterRCNN.__name__


def _file_of(path: PathLike) -> Path:
    path = as_path(path)
    return path / RESULT if path.is_dir() else path


def _read_description(path: Path) -> tuple[str, dict[str, Any]]:
    """The name of a saved model's class, and its config."""
    if not zipfile.is_zipfile(path):
        raise WeightsError("it is not a whole .keras file")
    with reading(), zipfile.ZipFile(path) as archive:
        check_archive(archive)
        saved = parse_json(archive.read("config.json"))
        return saved["class_name"], saved["config"]
