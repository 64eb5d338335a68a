"""From the heads' outputs to a fixed number of boxes for each image of a batch."""

from typing import NamedTuple

from keras import ops

from resnet_keras.detection import boxes as box_ops
from resnet_keras.detection.choosing import NEVER, Choice, best, gather, suppress
from resnet_keras.network.base import Tensor

USUAL_OBJECTS, MOST_OBJECTS = 100, 10_000  # the range of what `fit_to` gives a detector room for in one image
_CANDIDATES_FOR_AN_OBJECT = 20  # how many of the best go into suppression
_MOST_PROPOSAL_OVERLAP, _MOST_DETECTION_OVERLAP = 0.7, 0.5
_LEAST_WEIGHT = 1e-9


class Objects(NamedTuple):
    """Each image's objects, best first. The places that are left have the label -1, and zeros elsewhere."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor


def propose(anchors: Tensor, rpn: Tensor, sizes: Tensor, most_objects: int) -> tuple[Tensor, Tensor]:
    """The best boxes that differ enough, padded with empty ones, and the logit of each one's anchor.

    Args:
        anchors: (batch, n, 4).
        rpn: (batch, n, 5): each anchor's logit and deltas.
        sizes: (batch, 2): each image's width and height.
        most_objects: how many there may be in an image. There are two proposals for each, and a hundred more.
    """
    logits = ops.where(box_ops.is_padding(anchors), NEVER, rpn[..., 0])
    candidates = best(logits, _candidates_for(most_objects))
    boxes = box_ops.clip(box_ops.decode(candidates.of(rpn)[..., 1:], candidates.of(anchors)), sizes)
    covers_a_pixel = ops.min(box_ops.centres_and_sizes(boxes)[1], axis=-1) >= 1
    kept = suppress(boxes, covers_a_pixel, 2 * most_objects + 100, _MOST_PROPOSAL_OVERLAP)
    return kept.of(boxes), kept.of(candidates.of(logits))


def _candidates_for(most_objects: int) -> int:
    return _CANDIDATES_FOR_AN_OBJECT * max(most_objects, USUAL_OBJECTS)


def select(boxes: Tensor, scores: Tensor, most_objects: int, merge: bool) -> Objects:
    """The best objects that are left after suppression within each class.

    Args:
        boxes: (batch, n, 4).
        scores: (batch, n, classes), with NEVER for a box that is padding.
        most_objects: how many places the result has.
        merge: whether each box becomes a weighted mean of itself and those that it suppresses.
    """
    _, count, classes = scores.shape
    scores = ops.reshape(scores, (-1, count * classes))
    candidates = best(scores, min(_candidates_for(most_objects), count * classes))
    rows = candidates.indices // classes
    boxes, scores, labels = gather(boxes, rows), candidates.of(scores), candidates.indices - rows * classes
    apart = apart_by_class(boxes, labels)
    kept = suppress(apart, candidates.is_real, most_objects, _MOST_DETECTION_OVERLAP)
    chosen = _merged(kept, boxes, apart, scores) if merge else kept.of(boxes)
    return Objects(chosen, kept.of(scores), kept.of(labels, -1))


def apart_by_class(boxes: Tensor, labels: Tensor) -> Tensor:
    """Each class is moved to a region of its own, so that it overlaps no other."""
    span = ops.max(boxes, axis=(1, 2), keepdims=True) + ops.relu(-ops.min(boxes, axis=(1, 2), keepdims=True))
    return boxes + ops.cast(labels, "float32")[..., None] * (span + 1)


def _merged(kept: Choice, boxes: Tensor, apart: Tensor, scores: Tensor) -> Tensor:
    """A candidate weighs its score, times how far its overlap is above the one that suppresses it."""
    voters = _candidates_for(USUAL_OBJECTS)  # More would make the work grow with the square of the objects.
    overlaps = box_ops.iou(kept.of(apart), apart[:, :voters])
    weights = (ops.relu(overlaps - _MOST_DETECTION_OVERLAP) * scores[:, None, :voters])[..., None]
    total = ops.sum(weights, axis=2)
    means = ops.sum(weights * boxes[:, None, :voters], axis=2) / ops.maximum(total, _LEAST_WEIGHT)
    return ops.where((total > _LEAST_WEIGHT) & (kept.indices < voters)[..., None], means, kept.of(boxes))
