"""From the heads' outputs to boxes, for one image."""

import tensorflow as tf

from resnet_keras.detection import boxes as box_ops

PROPOSALS = 300
MOST_DETECTIONS = 100
_BEFORE_NMS = 2000


def propose(anchors: tf.Tensor, rpn: tf.Tensor, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The best PROPOSALS boxes that differ enough, padded with empty ones, and how many are real."""
    logits, best = tf.math.top_k(rpn[:, 0], tf.minimum(_BEFORE_NMS, tf.shape(rpn)[0]))
    boxes = box_ops.clip(box_ops.decode(tf.gather(rpn[:, 1:], best), tf.gather(anchors, best)), size)
    logits = tf.where(tf.reduce_min(box_ops.centres_and_sizes(boxes)[1], axis=1) >= 1, logits, -1e9)
    kept = tf.image.non_max_suppression(boxes, logits, PROPOSALS, iou_threshold=0.7, score_threshold=-1e8)
    padded = tf.pad(tf.gather(boxes, kept), [(0, PROPOSALS - tf.size(kept)), (0, 0)])
    return tf.ensure_shape(padded, (PROPOSALS, 4)), tf.size(kept)


def select(boxes: tf.Tensor, scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Boxes, classes and scores, best first, after suppression within each class. `scores` is (n, classes)."""
    classes = scores.shape[1]
    scores, best = tf.math.top_k(tf.reshape(scores, [-1]), tf.minimum(_BEFORE_NMS, tf.size(scores)))
    boxes, labels = tf.gather(boxes, best // classes), best % classes
    apart = boxes + tf.cast(labels, tf.float32)[:, None] * (tf.reduce_max(boxes) + 1)  # classes never overlap
    kept = tf.image.non_max_suppression(apart, scores, MOST_DETECTIONS, iou_threshold=0.5)
    return tf.gather(boxes, kept), tf.gather(labels, kept), tf.gather(scores, kept)
