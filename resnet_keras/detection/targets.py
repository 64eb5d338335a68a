"""What the two heads should say for one image, and how far off they are."""

from typing import NamedTuple

import tensorflow as tf

from resnet_keras.detection import boxes as box_ops

BACKGROUND, IGNORED = 0, -1  # classes count from 1

_SAMPLED = 256  # anchors, and RoIs, for each image and step
# A candidate is background below the first IoU, and an object from the second up.
_ANCHOR_IOUS, _ROI_IOUS = (0.3, 0.7), (0.5, 0.5)
_SHARE_OF_OBJECTS_IN_ANCHORS, _SHARE_OF_OBJECTS_IN_ROIS = 0.5, 0.25


class Targets(NamedTuple):
    """A fixed number of sampled candidates. Those labelled IGNORED only fill the places that are left."""

    indices: tf.Tensor
    labels: tf.Tensor
    deltas: tf.Tensor


def for_anchors(anchors: tf.Tensor, truth: dict[str, tf.Tensor]) -> Targets:
    """What the proposal head learns from. `truth` is one image's boxes, labels, size and seed."""
    labels, nearest = match(anchors, truth["boxes"], truth["labels"], *_ANCHOR_IOUS, keep_best=True)
    centres, _ = box_ops.centres_and_sizes(anchors)
    is_on_padding = tf.reduce_any(centres > truth["size"], axis=1)
    labels = tf.where(is_on_padding & (labels == BACKGROUND), IGNORED, labels)
    return sample(anchors, labels, nearest, _SAMPLED, _SHARE_OF_OBJECTS_IN_ANCHORS, [truth["seed"], 0])


def for_rois(rois: tf.Tensor, truth: dict[str, tf.Tensor]) -> Targets:
    """What the box head learns from. `truth` is one image's boxes, labels, size and seed."""
    labels, nearest = match(rois, truth["boxes"], truth["labels"], *_ROI_IOUS)
    is_padding = rois[:, 2] <= rois[:, 0]
    labels = tf.where(is_padding, IGNORED, labels)
    return sample(rois, labels, nearest, _SAMPLED, _SHARE_OF_OBJECTS_IN_ROIS, [truth["seed"], 1])


def match(
    candidates: tf.Tensor, boxes: tf.Tensor, labels: tf.Tensor, low: float, high: float, keep_best: bool = False
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each candidate's label and box: an object's from `high` IoU up, background below `low`, else ignored.

    `boxes` must hold at least one row; padding has no area. A box labelled IGNORED gives that label to all near it.
    With `keep_best`, an object's best candidates are its own however little they overlap.
    """
    overlaps = box_ops.iou(candidates, boxes)
    counted = overlaps * tf.cast(labels > BACKGROUND, tf.float32)
    nearest = tf.argmax(counted, axis=1, output_type=tf.int32)
    positive = tf.reduce_max(counted, axis=1) >= high
    if keep_best:
        positive |= tf.reduce_any((counted == tf.reduce_max(counted, axis=0)) & (counted > 0), axis=1)
    otherwise = tf.where(tf.reduce_max(overlaps, axis=1) < low, BACKGROUND, IGNORED)
    return tf.where(positive, tf.gather(labels, nearest), otherwise), tf.gather(boxes, nearest)


def sample(
    candidates: tf.Tensor, labels: tf.Tensor, boxes: tf.Tensor, count: int, positive_share: float, seed: tf.Tensor
) -> Targets:
    """Draw `count` matched candidates: objects up to their share, then background."""
    # Each candidate draws a lot from 1 to 2. The objects with the highest lots come first, with a priority of 3, then
    # background by its lots, and last, with 0, whatever only fills the places that are left.
    lots = tf.random.stateless_uniform(tf.shape(labels), seed, 1.0, 2.0)
    object_lots = tf.where(labels > BACKGROUND, lots, 0.0)
    cutoff = tf.math.top_k(tf.pad(object_lots, [(0, count)]), int(count * positive_share)).values[-1]
    drawn = (labels > BACKGROUND) & (lots >= cutoff)
    priority = tf.where(drawn, 3.0, tf.where(labels == BACKGROUND, lots, 0.0))
    priority, indices = tf.math.top_k(tf.pad(priority, [(0, count)]), count)
    indices = tf.minimum(indices, tf.size(labels) - 1)
    deltas = box_ops.encode(tf.gather(boxes, indices), tf.gather(candidates, indices))
    return Targets(indices, tf.where(priority > 0, tf.gather(labels, indices), IGNORED), deltas)


def _mean_over_sampled(losses: tf.Tensor, counted: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Each image weighs the same, so that a batch gives one loss however it is shared among devices."""
    sampled = tf.reduce_sum(tf.cast(labels != IGNORED, tf.float32), axis=1)
    return tf.reduce_mean(tf.reduce_sum(tf.where(counted, losses, 0.0), axis=1) / tf.maximum(sampled, 1.0))


def objectness_loss(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(labels > BACKGROUND, tf.float32), logits)
    return _mean_over_sampled(losses, labels != IGNORED, labels)


def class_loss(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(labels, 0), logits)
    return _mean_over_sampled(losses, labels != IGNORED, labels)


def box_loss(deltas: tf.Tensor, wanted: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return _mean_over_sampled(tf.reduce_sum(tf.abs(deltas - wanted), axis=-1), labels > BACKGROUND, labels)
