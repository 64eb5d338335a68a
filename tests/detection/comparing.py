"""Comparing two lists of found objects."""

import numpy as np


def assert_same_objects(boxes, scores, labels, expected, pixels_off=0.01, score_off=1e-4):
    """Each of the `expected` detections has its like. Rounding may swap the order of nearly equal scores."""
    assert len(boxes) == len(expected) > 0
    is_like = (
        (np.abs(expected.boxes[:, None] - boxes).max(axis=2) <= pixels_off)
        & (np.abs(expected.scores[:, None] - scores) <= score_off)
        & (np.array(expected.labels)[:, None] == np.array(labels))
    )
    assert is_like.any(axis=1).all()
