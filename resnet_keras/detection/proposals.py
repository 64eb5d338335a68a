"""From the heads' outputs to a fixed number of boxes for each image of a batch."""

from typing import NamedTuple

from keras import ops

from resnet_keras.detection import boxes as box_ops
from resnet_keras.detection.choosing import NEVER, best, gather, suppress
from resnet_keras.network.base import Tensor

PROPOSALS = 300
MOST_DETECTIONS = 100
_CANDIDATES = 2000  # the best that go into suppression
_MOST_PROPOSAL_OVERLAP, _MOST_DETECTION_OVERLAP = 0.7, 0.5


class Objects(NamedTuple):
    """Each image's objects, best first. The places that are left have the label -1, and zeros elsewhere."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor


def propose(anchors: Tensor, rpn: Tensor, sizes: Tensor) -> Tensor:
    """The best PROPOSALS boxes that differ enough, padded with empty ones.

    Args:
        anchors: (batch, n, 4).
        rpn: (batch, n, 5): each anchor's logit and deltas.
        sizes: (batch, 2): each image's width and height.
    """
    candidates = best(ops.where(box_ops.is_padding(anchors), NEVER, rpn[..., 0]), _CANDIDATES)
    boxes = box_ops.clip(box_ops.decode(candidates.of(rpn)[..., 1:], candidates.of(anchors)), sizes)
    covers_a_pixel = ops.min(box_ops.centres_and_sizes(boxes)[1], axis=-1) >= 1
    return suppress(boxes, covers_a_pixel, PROPOSALS, _MOST_PROPOSAL_OVERLAP).of(boxes)


def select(boxes: Tensor, scores: Tensor) -> Objects:
    """The best objects that are left after suppression within each class.

    Args:
        boxes: (batch, n, 4).
        scores: (batch, n, classes), with NEVER for a box that is padding.
    """
    _, count, classes = scores.shape
    scores = ops.reshape(scores, (-1, count * classes))
    candidates = best(scores, min(_CANDIDATES, count * classes))
    rows = candidates.indices // classes
    boxes, scores, labels = gather(boxes, rows), candidates.of(scores), candidates.indices - rows * classes
    # Each class is moved to a region of its own, so that it overlaps no other.
    apart = boxes + ops.cast(labels, "float32")[..., None] * (ops.max(boxes, axis=(1, 2), keepdims=True) + 1)
    kept = suppress(apart, candidates.is_real, MOST_DETECTIONS, _MOST_DETECTION_OVERLAP)
    return Objects(kept.of(boxes), kept.of(scores), kept.of(labels, -1))
