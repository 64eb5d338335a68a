"""What the box heads should say for each image of a batch, and how far off they are."""

from typing import NamedTuple

from keras import ops

from resnet_keras.detection import boxes as box_ops
from resnet_keras.detection.choosing import NEVER, Choice, best, gather
from resnet_keras.detection.network import DELTA_SCALE
from resnet_keras.network.base import Tensor
from resnet_keras.utils.keras_internals import is_for_xla

BACKGROUND, IGNORED = 0, -1  # classes count from 1

_SAMPLED = 128  # RoIs for each image and step
_SHARE_OF_OBJECTS = 0.25
# A RoI is an object from this IoU up: for the first box head, and for the second, which starts from better boxes.
OBJECT_IOUS = (0.5, 0.65)
_DELTA_WEIGHT, _GIOU_WEIGHT = 0.25, 1.0

Truth = dict[str, Tensor]  # each image's "boxes", "labels", "rough_boxes", "size" and "seed"


class Targets(NamedTuple):
    """Each RoI's label, and the true box that is nearest to it."""

    labels: Tensor
    boxes: Tensor


def without_spare_rows(truth: Truth) -> Truth:
    """Boxes are padded to the most in any image of the data. Only XLA needs the rows that this batch leaves empty."""
    if is_for_xla():
        return truth
    rows = ops.max(ops.sum(ops.cast(truth["labels"] != BACKGROUND, "int32"), axis=1)) + 1
    return truth | {"boxes": truth["boxes"][:, :rows], "labels": truth["labels"][:, :rows]}


def draw_rois(candidates: Tensor, truth: Truth) -> Tensor:
    """A fixed number of the candidates, at random. Padding fills the places that are left."""
    labels = match(candidates, truth, OBJECT_IOUS[0]).labels
    return sample(labels, draw_lots(candidates, truth["seed"]), _SAMPLED, _SHARE_OF_OBJECTS).of(candidates)


def match(rois: Tensor, truth: Truth, least_iou: float) -> Targets:
    """A RoI has the label of the object that it overlaps most, from `least_iou` up, and is BACKGROUND below that.

    Padding is IGNORED, and so is what would be background but for a true box with that label.
    """
    overlaps = box_ops.iou(truth["boxes"], rois)
    with_objects = overlaps * ops.cast(truth["labels"] > BACKGROUND, "float32")[..., None]
    nearest = ops.argmax(with_objects, axis=1)
    is_background = (ops.max(overlaps, axis=1) < least_iou) & ~box_ops.is_padding(rois)
    labels = ops.where(is_background, BACKGROUND, IGNORED)
    labels = ops.where(ops.max(with_objects, axis=1) >= least_iou, gather(truth["labels"], nearest), labels)
    return Targets(labels, gather(truth["boxes"], nearest))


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


def _mean_over(losses: Tensor, is_counted: Tensor) -> Tensor:
    """Each image weighs the same, so that a batch gives one loss however it is shared among devices."""
    count = ops.sum(ops.cast(is_counted, "float32"), axis=1)
    return ops.mean(ops.sum(ops.where(is_counted, losses, 0.0), axis=1) / ops.maximum(count, 1.0))


def class_loss(logits: Tensor, labels: Tensor) -> Tensor:
    losses = ops.sparse_categorical_crossentropy(ops.maximum(labels, 0), logits, from_logits=True)
    return _mean_over(losses, labels != IGNORED)


def box_loss(deltas: Tensor, rois: Tensor, wanted: Targets) -> Tensor:
    """How far the objects' deltas are off, and how badly the boxes that they give overlap the true ones."""
    is_object = wanted.labels > BACKGROUND
    errors = ops.sum(ops.abs(deltas - box_ops.encode(wanted.boxes, rois)) * DELTA_SCALE, axis=-1)
    misfits = 1 - box_ops.paired_giou(box_ops.decode(deltas, rois), wanted.boxes)
    on_deltas = _mean_over(ops.where(is_object, errors, 0.0), wanted.labels != IGNORED)
    return _DELTA_WEIGHT * on_deltas + _GIOU_WEIGHT * _mean_over(misfits, is_object)
