"""Choosing a fixed number of each image's candidates. Every tensor has the batch as its first axis."""

from functools import partial
from typing import NamedTuple

from keras import ops

from resnet_keras.detection import boxes as box_ops
from resnet_keras.network.base import Tensor
from resnet_keras.utils.keras_internals import is_for_xla

NEVER = -1e9  # the score of a candidate that must not be chosen
TILE = 2000  # the most boxes that compiled suppression compares with each other at once


class Choice(NamedTuple):
    """The chosen candidates. Where there are too few, any others fill the places that are left."""

    indices: Tensor
    is_real: Tensor  # False for those that only fill a place

    def of(self, values: Tensor, filler: float = 0) -> Tensor:
        """The chosen rows of `values`, which is (batch, candidates) or (batch, candidates, features)."""
        is_real = self.is_real if len(values.shape) == 2 else self.is_real[..., None]
        return ops.where(is_real, gather(values, self.indices), ops.cast(filler, values.dtype))


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """`values[image, indices[image]]` for each image."""
    batch, count, *rest = ops.shape(values)
    return ops.take(ops.reshape(values, (-1, *rest)), _in_whole_batch(indices, batch, count), axis=0)


def highest_at(values: Tensor, indices: Tensor, count: Tensor) -> Tensor:
    """The reverse of `gather`: for each of an image's `count` candidates, the highest value sent to it, or else 0."""
    batch = ops.shape(values)[0]
    places = ops.reshape(_in_whole_batch(indices, batch, count), (-1,))
    return ops.reshape(ops.relu(ops.segment_max(ops.reshape(values, (-1,)), places, batch * count)), (batch, count))


def _in_whole_batch(indices: Tensor, batch: Tensor, count: Tensor) -> Tensor:
    first_rows = ops.arange(batch, dtype="int32") * count
    return indices + ops.reshape(first_rows, (-1, *[1] * (len(indices.shape) - 1)))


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
    choose = _greedy_in_rounds if boxes.shape[1] <= TILE else partial(_greedy_in_tiles, count=count)
    return best(ops.where(choose(boxes, is_allowed, most_overlap), -places, NEVER), count)


def _greedy_in_rounds(boxes: Tensor, is_allowed: Tensor, most_overlap: float) -> Tensor:
    """Which boxes are kept. Going through them one by one would leave a GPU idle.

    Instead, each round keeps all that no box of the last round overlaps. A box is settled once all those before it
    are, so a few rounds end in the same choice.
    """
    places = ops.arange(boxes.shape[1])
    rules_out = (box_ops.iou(boxes, boxes) > most_overlap) & (places[:, None] < places)

    def next_round(kept: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        return is_allowed & ~ops.any(rules_out & kept[:, :, None], axis=1), kept

    kept, _ = ops.while_loop(lambda now, before: ops.any(now != before), next_round, (is_allowed, ~is_allowed))
    return kept


def _greedy_in_tiles(boxes: Tensor, is_allowed: Tensor, most_overlap: float, count: int) -> Tensor:
    """The same, up to the first `count` that are kept, without a matrix of all pairs: a tile of boxes at a time."""
    batch, total = ops.shape(boxes)[0], boxes.shape[1]
    spare = [(0, 0), (0, -total % TILE)]
    boxes, allowed = ops.pad(boxes, [*spare, (0, 0)]), ops.pad(ops.cast(is_allowed, "float32"), spare)
    places = ops.arange(boxes.shape[1], dtype="float32")

    def settle(number: Tensor, kept: Tensor) -> Tensor:
        start = number * TILE
        tile = ops.reshape(ops.slice(boxes, (0, start, 0), (batch, TILE, 4)), (-1, TILE, 4))
        earlier = best(ops.where(kept > 0, -places, NEVER), count).of(boxes)
        is_free = ops.max(box_ops.iou(earlier, tile), axis=1) <= most_overlap
        chosen = _greedy_in_rounds(tile, is_free & (ops.slice(allowed, (0, start), (batch, TILE)) > 0), most_overlap)
        return ops.slice_update(kept, (0, start), ops.cast(chosen, "float32"))

    return ops.fori_loop(0, boxes.shape[1] // TILE, settle, ops.zeros_like(allowed))[:, :total] > 0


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
