"""What the two heads should say for each image of a batch, and how far off they are."""

from typing import NamedTuple

from keras import ops

from resnet_keras.detection import boxes as box_ops
from resnet_keras.detection.choosing import NEVER, Choice, best, gather
from resnet_keras.network.base import Tensor
from resnet_keras.utils.keras_internals import is_for_xla

BACKGROUND, IGNORED = 0, -1  # classes count from 1

_SAMPLED = 256  # anchors, and RoIs, for each image and step
# A candidate is background below the first IoU, and an object from the second up.
_ANCHOR_IOUS, _ROI_IOUS = (0.3, 0.7), (0.5, 0.5)
_SHARE_OF_OBJECTS_IN_ANCHORS, _SHARE_OF_OBJECTS_IN_ROIS = 0.5, 0.25

Truth = dict[str, Tensor]  # each image's "boxes", "labels", "size" and "seed"


class Targets(NamedTuple):
    """A fixed number of sampled candidates. Those labelled IGNORED only fill the places that are left."""

    sampled: Choice
    labels: Tensor
    deltas: Tensor


def without_spare_rows(truth: Truth) -> Truth:
    """Boxes are padded to the most in any image of the data. Only XLA needs the rows that this batch leaves empty."""
    if is_for_xla():
        return truth
    rows = ops.max(ops.sum(ops.cast(truth["labels"] != BACKGROUND, "int32"), axis=1)) + 1
    return truth | {"boxes": truth["boxes"][:, :rows], "labels": truth["labels"][:, :rows]}


def for_anchors(anchors: Tensor, truth: Truth) -> Targets:
    """What the proposal head learns from."""
    labels = match(anchors, truth, *_ANCHOR_IOUS, keep_best=True)
    centres, _ = box_ops.centres_and_sizes(anchors)
    is_beside_image = ops.any(centres > truth["size"][:, None], axis=-1)
    labels = ops.where(is_beside_image & (labels == BACKGROUND), IGNORED, labels)
    return _targets(anchors, labels, truth, _SHARE_OF_OBJECTS_IN_ANCHORS)


def for_rois(rois: Tensor, truth: Truth) -> Targets:
    """What the box head learns from."""
    return _targets(rois, match(rois, truth, *_ROI_IOUS), truth, _SHARE_OF_OBJECTS_IN_ROIS)


def _targets(candidates: Tensor, labels: Tensor, truth: Truth, share_of_objects: float) -> Targets:
    sampled = sample(labels, draw_lots(candidates, truth["seed"]), _SAMPLED, share_of_objects)
    boxes, labels = sampled.of(candidates), sampled.of(labels, IGNORED)
    nearest = ops.argmax(_only_objects(box_ops.iou(truth["boxes"], boxes), truth), axis=1)
    labels = ops.where(labels > BACKGROUND, gather(truth["labels"], nearest), labels)
    return Targets(sampled, labels, box_ops.encode(gather(truth["boxes"], nearest), boxes))


def match(candidates: Tensor, truth: Truth, low: float, high: float, keep_best: bool = False) -> Tensor:
    """For each candidate: 1 if it overlaps an object by `high` or more, BACKGROUND below `low`, and else IGNORED.

    Padding is IGNORED, and so is all that is near a true box with that label. With `keep_best`, an object's best
    candidates are its own however little they overlap.
    """
    overlaps = box_ops.iou(truth["boxes"], candidates)
    with_objects = _only_objects(overlaps, truth)
    is_object = ops.max(with_objects, axis=1) >= high
    if keep_best:
        highest = ops.max(with_objects, axis=2, keepdims=True)
        # Anchors of one shape often tie, and rounding must not decide among them.
        is_object |= ops.any(with_objects >= ops.maximum(highest * (1 - 1e-5), 1e-9), axis=1)
    is_background = (ops.max(overlaps, axis=1) < low) & ~box_ops.is_padding(candidates)
    return ops.where(is_object, 1, ops.where(is_background, BACKGROUND, IGNORED))


def _only_objects(overlaps: Tensor, truth: Truth) -> Tensor:
    return overlaps * ops.cast(truth["labels"] > BACKGROUND, "float32")[..., None]


def draw_lots(candidates: Tensor, seeds: Tensor) -> Tensor:
    """A random number from 0 to 1 for each box, made by hashing its corners with its image's seed.

    Unlike a backend's own generator, this gives the same numbers on every backend and on a canvas of any size.
    """
    state = seeds[:, None]
    for coordinate in ops.unstack(ops.cast(candidates, "int32"), 4, axis=-1):
        state = (state + coordinate) * 0x2C1B3C6D  # The product overflows, which is what mixes the bits.
        state = ops.bitwise_xor(state, ops.right_shift(state, 15))
    return ops.cast(ops.bitwise_and(ops.right_shift(state * 0x297A2D39, 9), 2**23 - 1), "float32") / 2**23


def sample(labels: Tensor, lots: Tensor, count: int, share_of_objects: float) -> Choice:
    """The `count` matched candidates with the highest lots: objects up to their share, then background."""
    object_lots = ops.where(labels > BACKGROUND, lots, NEVER)
    lowest_drawn = best(object_lots, int(count * share_of_objects)).of(object_lots)[:, -1:]
    background_lots = ops.where(labels == BACKGROUND, lots, NEVER)
    return best(ops.where(object_lots >= lowest_drawn, 1 + lots, background_lots), count)


def _mean_over_sampled(losses: Tensor, counted: Tensor, labels: Tensor) -> Tensor:
    """Each image weighs the same, so that a batch gives one loss however it is shared among devices."""
    sampled = ops.sum(ops.cast(labels != IGNORED, "float32"), axis=1)
    return ops.mean(ops.sum(ops.where(counted, losses, 0.0), axis=1) / ops.maximum(sampled, 1.0))


def objectness_loss(logits: Tensor, labels: Tensor) -> Tensor:
    losses = ops.softplus(ops.where(labels > BACKGROUND, -logits, logits))
    return _mean_over_sampled(losses, labels != IGNORED, labels)


def class_loss(logits: Tensor, labels: Tensor) -> Tensor:
    losses = ops.sparse_categorical_crossentropy(ops.maximum(labels, 0), logits, from_logits=True)
    return _mean_over_sampled(losses, labels != IGNORED, labels)


def box_loss(deltas: Tensor, wanted: Tensor, labels: Tensor) -> Tensor:
    return _mean_over_sampled(ops.sum(ops.abs(deltas - wanted), axis=-1), labels > BACKGROUND, labels)
