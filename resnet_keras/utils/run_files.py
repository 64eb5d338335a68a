"""The names in a run's folder, which stands for its model wherever one is asked for."""

from pathlib import Path

from resnet_keras.utils.errors import WeightsNotFoundError

RECORD = "run.json"
CLASSIFIER, DETECTOR = RESULTS_OF_RUNS = ("classifier.keras", "detector.keras")


def refuse_unfinished_run(folder: Path) -> None:
    if (folder / RECORD).is_file() and not any((folder / name).is_file() for name in RESULTS_OF_RUNS):
        raise WeightsNotFoundError(f"{folder}: this run has no model yet. The command that began it finishes it")
