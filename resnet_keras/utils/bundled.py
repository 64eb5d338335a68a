"""The photo and the class names that ship with the package."""

from pathlib import Path

_DATA = Path(__file__).parent.parent / "data"
SAMPLE_PHOTO = _DATA / "cat.jpg"
IMAGENET_LABELS = tuple((_DATA / "imagenet_labels.txt").read_text(encoding="utf-8").splitlines())


def default_labels(top: str, classes: int) -> list[str] | None:
    """ImageNet's class names, for a top with the name and size that ImageNet models give it."""
    is_imagenet = classes == 1000 and top in ("fc1000", "predictions", "fc", "classifier.1")
    return list(IMAGENET_LABELS) if is_imagenet else None
