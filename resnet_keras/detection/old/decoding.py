"""From the networks' outputs to boxes, as a project's script does it. Boxes are in pixels of the resized image."""

import numpy as np
from keras import ops

from resnet_keras.detection import anchors as anchor_ops
from resnet_keras.detection import boxes as box_ops
from resnet_keras.detection.choosing import NEVER, best, gather, suppress
from resnet_keras.detection.old.projects import STRIDE, Choices, Project
from resnet_keras.detection.proposals import Objects, apart_by_class
from resnet_keras.network.base import Tensor

_MOST_PROPOSAL_OVERLAP = 0.7
# Boxes of whole cells often overlap by exactly the limit. The scripts then keep both, and LiteRT would not.
_TOLERANCE = 1e-6


def propose(scores: Tensor, deltas: Tensor, sizes: Tensor, project: Project, choices: Choices) -> tuple[Tensor, Tensor]:
    """A fixed number of proposals for each image, and which of them are real.

    Args:
        scores: (batch, rows, columns, anchors).
        deltas: the same, with four for each anchor.
        sizes: (batch, 2): each image's width and height.
        project: the one that trained the network.
        choices: those of its training.
    """
    batch, rows, columns, _ = ops.shape(scores)
    centres = anchor_ops.cell_centres(rows, columns, STRIDE, project.anchor_offset)
    anchors = box_ops.from_centres(centres[:, None], np.array(choices.anchors, np.float32))
    anchors = ops.tile(ops.reshape(anchors, (1, -1, 4)), (batch, 1, 1))
    if project.clips_anchors:
        anchors = box_ops.clip(anchors, sizes)

    boxes = box_ops.decode(ops.reshape(deltas, (batch, -1, 4)) / choices.anchor_scaling, anchors)
    scores = ops.reshape(scores, (batch, -1))
    if project.in_whole_cells:
        # Boxes are cut at the near edge of the last cell, so that no RoI holds the last row or column.
        limits = ops.cast(ops.stack([columns, rows]) - 1, "float32")[None] * STRIDE
        boxes = box_ops.clip(_in_whole_cells(boxes, least_cells=1.0), limits)
        scores = ops.where(_has_area(boxes), scores, NEVER)
    else:
        boxes = box_ops.clip(boxes, sizes)

    candidates = best(scores, min(project.candidates, scores.shape[1] or project.candidates))
    boxes = candidates.of(boxes)
    kept = suppress(boxes, candidates.is_real, project.proposals, _MOST_PROPOSAL_OVERLAP + _TOLERANCE)
    return kept.of(boxes), kept.is_real


def as_rois(boxes: Tensor, sizes: Tensor, project: Project) -> Tensor:
    """Proposals in the form that the project's RoI pooling takes."""
    if project.in_whole_cells:
        return ops.concatenate([boxes[..., :2], boxes[..., 2:] - boxes[..., :2]], axis=-1) / STRIDE
    x1, y1, x2, y2 = ops.unstack(boxes / ops.concatenate([sizes, sizes], axis=1)[:, None], 4, axis=-1)
    return ops.stack([y1, x1, y2, x2], axis=-1)


def select(
    proposals: Tensor, is_real: Tensor, probabilities: Tensor, deltas: Tensor, project: Project, choices: Choices
) -> Objects:
    """Each proposal becomes a box of its likeliest class. Those that are left after suppression are the objects.

    Args:
        proposals: (batch, n, 4).
        is_real: (batch, n), False for those that only fill a place.
        probabilities: (batch, n, classes and then background).
        deltas: (batch, n, four for each class).
        project: the one that trained the network.
        choices: those of its training.
    """
    count, classes = project.proposals, len(choices.classes)
    scores, labels = (ops.reshape(part, (-1, count)) for part in ops.top_k(probabilities[..., :classes], 1))
    own_deltas = gather(
        ops.reshape(deltas, (-1, count * classes, 4)), np.arange(count, dtype="int32") * classes + labels
    )
    boxes = box_ops.decode(own_deltas / np.array(choices.box_scaling, np.float32), proposals)
    is_object = is_real
    if project.in_whole_cells:
        boxes = _in_whole_cells(boxes, least_cells=0.0)
        is_object &= _has_area(boxes)  # The script crashes on such a box.
    if project.background_can_win:
        is_object &= scores >= probabilities[..., classes]
    order = best(ops.where(is_object, scores, NEVER), count)
    boxes, scores, labels = order.of(boxes), order.of(scores), order.of(labels)
    kept = suppress(apart_by_class(boxes, labels), order.is_real, count, project.most_overlap + _TOLERANCE)
    return Objects(kept.of(boxes), kept.of(scores), kept.of(labels, -1))


def _in_whole_cells(boxes: Tensor, least_cells: float) -> Tensor:
    """The near corner and the sides are rounded, each on its own."""
    corners = ops.round(boxes[..., :2] / STRIDE)
    sides = ops.maximum(ops.round((boxes[..., 2:] - boxes[..., :2]) / STRIDE), least_cells)
    return ops.concatenate([corners, corners + sides], axis=-1) * STRIDE


def _has_area(boxes: Tensor) -> Tensor:
    return ops.min(boxes[..., 2:] - boxes[..., :2], axis=-1) > 0
