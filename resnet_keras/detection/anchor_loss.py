"""What the proposal head learns: each anchor is to give an object's box, and to say how well that box fits."""

from keras import ops

from resnet_keras.detection import boxes as box_ops
from resnet_keras.detection.choosing import Choice, highest_at
from resnet_keras.detection.targets import BACKGROUND, IGNORED, Truth
from resnet_keras.network.base import Tensor

# An anchor fits an object from this IoU up, and so does one that has this share of the object's best IoU.
_FITTING_IOU, _SHARE_OF_BEST_IOU = 0.6, 0.79
_NEAR_IOU = 0.3  # An anchor that is this near to an ignored box is not taken for background.
_BOX_WEIGHT = 2.0
_FEWEST_OWN_ANCHORS = 4.0  # keeps the background of a nearly empty image from outweighing all else


def anchor_losses(anchors: Tensor, rpn: Tensor, nearby: Choice, truth: Truth) -> tuple[Tensor, Tensor]:
    """The losses of the scores and of the boxes. Each image weighs the same.

    An object is compared only with the anchors around it, so the work grows no faster than the number of objects.

    Args:
        anchors: (batch, n, 4).
        rpn: (batch, n, 5): each anchor's logit and deltas.
        nearby: what `anchors.around` gives for the true boxes.
        truth: the batch's.
    """
    true_boxes, nearby_anchors, said = truth["boxes"][:, :, None], nearby.of(anchors), nearby.of(rpn)
    own, is_background = assign(anchors, nearby, truth)
    # An object with many anchors counts for more than one with few, but not in proportion.
    weights = own / ops.sqrt(ops.maximum(ops.sum(own, axis=2, keepdims=True), 1.0))
    weights /= ops.maximum(ops.sum(weights, axis=(1, 2), keepdims=True), 1.0)

    boxes = box_ops.decode(said[..., 1:], nearby_anchors)
    box_loss = ops.sum(weights * (1 - box_ops.paired_giou(boxes, true_boxes)), axis=(1, 2))
    reached_iou = ops.stop_gradient(box_ops.paired_iou(boxes, true_boxes))
    on_objects = ops.sum(weights * quality_focal_loss(said[..., 0], reached_iou), axis=(1, 2))
    on_background = ops.sum(ops.where(is_background, quality_focal_loss(rpn[..., 0], 0.0), 0.0), axis=1)
    score_loss = on_objects + on_background / ops.maximum(ops.sum(own, axis=(1, 2)), _FEWEST_OWN_ANCHORS)
    return ops.mean(score_loss), _BOX_WEIGHT * ops.mean(box_loss)


def assign(anchors: Tensor, nearby: Choice, truth: Truth) -> tuple[Tensor, Tensor]:
    """1 for each of the nearby anchors that is its object's own, else 0. And which of all anchors are background."""
    count, labels = ops.shape(anchors)[1], truth["labels"][..., None]
    overlaps = box_ops.paired_iou(nearby.of(anchors), truth["boxes"][:, :, None])
    needed = ops.minimum(_SHARE_OF_BEST_IOU * ops.max(overlaps, axis=2, keepdims=True), _FITTING_IOU)
    claims = ops.where((labels > BACKGROUND) & (overlaps >= needed), overlaps, 0.0)
    # Where several objects claim an anchor, it goes to the one that it overlaps most. Rounding must not break a tie.
    is_own = (claims > 0) & (claims >= nearby.of(highest_at(claims, nearby.indices, count)) - 1e-5)

    is_taken = is_own | ((labels == IGNORED) & (overlaps >= _NEAR_IOU))
    is_free = highest_at(ops.cast(is_taken, "float32"), nearby.indices, count) == 0
    centres, _ = box_ops.centres_and_sizes(anchors)
    is_on_image = ops.all(centres <= truth["size"][:, None], axis=-1) & ~box_ops.is_padding(anchors)
    return ops.cast(is_own, "float32"), is_free & is_on_image


def quality_focal_loss(logits: Tensor, wanted: Tensor) -> Tensor:
    """Cross-entropy, times the squared error, so that the many anchors that are right already count for little."""
    return (ops.softplus(logits) - logits * wanted) * ops.square(ops.sigmoid(logits) - wanted)
