"""Annotations that need no files."""

from pathlib import Path

import numpy as np

from resnet_keras.detection import AnnotatedImage


def annotated(boxes, labels=None, size=(100, 100), difficult=None, crowd=None, path="made_up.png"):
    flags = (np.zeros(len(boxes), bool) if given is None else np.array(given, bool) for given in (difficult, crowd))
    boxes = np.reshape(boxes, (-1, 4)).astype("float32")
    return AnnotatedImage(Path(path), size, boxes, list(labels or ["a"] * len(boxes)), *flags)
