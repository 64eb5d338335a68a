"""The photo and the class names that ship with the package."""

from pathlib import Path

_DATA = Path(__file__).parent.parent / "data"
SAMPLE_PHOTO = _DATA / "cat.jpg"
IMAGENET_LABELS = tuple((_DATA / "imagenet_labels.txt").read_text(encoding="utf-8").splitlines())
IMAGENET_SYNSETS = tuple((_DATA / "imagenet_synsets.txt").read_text(encoding="utf-8").split())


def default_labels(top: str, classes: int) -> list[str] | None:
    """ImageNet's class names, for a top that looks like ImageNet's."""
    return list(IMAGENET_LABELS) if is_imagenet_top(top, classes) else None


def is_imagenet_top(name: str, classes: int) -> bool:
    """Whether a dense layer has the name and the size that published ImageNet models give theirs."""
    return classes == 1000 and name in ("fc1000", "predictions", "probs", "fc", "classifier.1")
