"""Choosing a fixed number of each image's candidates. Every tensor has the batch as its first axis."""

from typing import NamedTuple

from keras import ops

from resnet_keras.detection import boxes as box_ops
from resnet_keras.network.base import Tensor
from resnet_keras.utils.keras_internals import is_for_xla

NEVER = -1e9  # the score of a candidate that must not be chosen


class Choice(NamedTuple):
    """The chosen candidates, best first. Where there are too few, any others fill the places that are left."""

    indices: Tensor
    is_real: Tensor  # False for those that only fill a place

    def of(self, values: Tensor, filler: float = 0) -> Tensor:
        """The chosen rows of `values`, which is (batch, candidates) or (batch, candidates, features)."""
        is_real = self.is_real if len(values.shape) == 2 else self.is_real[..., None]
        return ops.where(is_real, gather(values, self.indices), ops.cast(filler, values.dtype))


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """`values[image, indices[image]]` for each image."""
    batch, count, *rest = ops.shape(values)
    first_row = ops.arange(batch, dtype="int32")[:, None] * count
    return ops.take(ops.reshape(values, (-1, *rest)), first_row + indices, axis=0)


def best(scores: Tensor, count: int) -> Choice:
    """The `count` candidates with the highest scores. Of equal ones, the earlier comes first."""
    top, indices = ops.top_k(ops.pad(scores, [(0, 0), (0, count)], constant_values=NEVER), count)
    return Choice(ops.minimum(indices, ops.shape(scores)[1] - 1), top > NEVER)


def suppress(boxes: Tensor, is_allowed: Tensor, count: int, most_overlap: float) -> Choice:
    """Non-maximum suppression: the first `count` boxes that no earlier, chosen box overlaps by more than an IoU.

    Args:
        boxes: (batch, n, 4), best first.
        is_allowed: (batch, n), False for those that take no part.
        count: how many to choose.
        most_overlap: the IoU.
    """
    places = ops.arange(boxes.shape[1], dtype="float32")
    if not is_for_xla():
        return _suppress_with_kernel(boxes, ops.where(is_allowed, -places, NEVER), count, most_overlap)

    # Going through the boxes one by one would leave a GPU idle. Instead, each round keeps all that no box of the last
    # round overlaps. A box is settled once all those before it are, so a few rounds end in the same choice.
    rules_out = (box_ops.iou(boxes, boxes) > most_overlap) & (places[:, None] < places)

    def next_round(kept: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        return is_allowed & ~ops.any(rules_out & kept[:, :, None], axis=1), kept

    kept, _ = ops.while_loop(lambda now, before: ops.any(now != before), next_round, (is_allowed, ~is_allowed))
    return best(ops.where(kept, -places, NEVER), count)


def _suppress_with_kernel(boxes: Tensor, scores: Tensor, count: int, most_overlap: float) -> Choice:
    """TensorFlow's own operation is far quicker on a CPU, and ONNX and LiteRT have it too."""
    import tensorflow as tf

    def on_image(image: tuple[Tensor, Tensor]) -> Choice:
        # LiteRT always pads the indices, so only this form of the operation tells how many are real.
        indices, real = tf.raw_ops.NonMaxSuppressionV4(
            boxes=image[0],
            scores=image[1],
            max_output_size=count,
            iou_threshold=most_overlap,
            score_threshold=NEVER,
            pad_to_max_output_size=True,
        )
        return Choice(tf.reshape(indices, [count]), tf.range(count) < real)

    if boxes.shape[0] == 1:  # Exports have one image, and are simpler without a loop.
        return Choice(*(part[None] for part in on_image((boxes[0], scores[0]))))
    return tf.map_fn(on_image, (boxes, scores), fn_output_signature=Choice(tf.int32, tf.bool))
