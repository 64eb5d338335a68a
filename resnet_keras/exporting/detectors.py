"""The export of a detector: one image of any size goes in, and its boxes come out."""

import keras
import numpy as np
from keras import ops

from resnet_keras.detection import canvas
from resnet_keras.detection.model import FasterRCNN
from resnet_keras.exporting.plan import Plan, Runner
from resnet_keras.exporting.resizing import resized
from resnet_keras.fast.frozen import FrozenModel, Servable
from resnet_keras.fast.programs import without_tf32
from resnet_keras.network.base import Tensor
from resnet_keras.utils.bundled import SAMPLE_PHOTO
from resnet_keras.utils.images import decode

OUTPUTS = ("boxes", "scores", "labels")
# Rounding decides between boxes of nearly equal score, so a few may differ in a correct file.
_LEAST_SHARE_OF_EQUAL_BOXES = 0.9
_MOST_PIXELS_OFF, _MOST_SCORE_OFF = 0.5, 5e-3


def plan_for_detector(detector: FasterRCNN) -> Plan:
    import tensorflow as tf

    pyramid = FrozenModel(detector.pyramid)
    values_of_heads = [value for head in detector.box_heads for value in FrozenModel(head).values]

    def find(image: Tensor) -> dict[str, Tensor]:
        _, height, width, _ = ops.shape(image)
        original = ops.stack([width, height])
        size = canvas.resized_in_graph(original, detector.size)
        batch, sizes = _on_canvas(resized(image[0], size), size), ops.cast(size, "float32")[None]
        with keras.StatelessScope(pyramid.values + values_of_heads):
            found = detector.find(pyramid.model, batch, sizes, portable=True)
        to_original = ops.tile(ops.cast(original, "float32") / sizes[0], [2])
        return {"boxes": found.boxes * to_original, "scores": found.scores, "labels": found.labels}

    def find_fault(run: Runner) -> str | None:
        photo = np.asarray(decode(SAMPLE_PHOTO))
        # The photo fills all places for boxes, and a strip of it leaves some empty.
        is_right = all(_finds_the_same(run, detector, image) for image in (photo, photo[:8]))
        return None if is_right else "its boxes differ from those of detect"

    resize = {
        "rule": "the file itself scales any image to `short_side`, or less if it would pass `longest_side`",
        "short_side": detector.size,
        "longest_side": round(detector.size * canvas.LONGEST),
        "interpolation": "bilinear",
    } | ({"value_range": detector.value_range} if detector.value_range else {})
    servable = Servable(pyramid, find, [tf.TensorSpec((1, None, None, 3), tf.float32, "image")], list(OUTPUTS))
    return Plan(servable, {"classes": detector.classes, "resize": resize}, find_fault)


def _finds_the_same(run: Runner, detector: FasterRCNN, image: np.ndarray) -> bool:
    with without_tf32():
        outputs = run(image[None].astype(np.float32))
    boxes, scores, labels = (outputs[name][0] for name in OUTPUTS)
    (expected,) = detector.detect(image, min_score=0)
    is_equal = (
        (np.abs(expected.boxes[:, None] - boxes).max(axis=2, initial=0) <= _MOST_PIXELS_OFF)
        & (np.abs(expected.scores[:, None] - scores) <= _MOST_SCORE_OFF)
        & (np.array([detector.classes.index(label) for label in expected.labels])[:, None] == labels)
    )
    return is_equal.any(axis=1).sum() >= _LEAST_SHARE_OF_EQUAL_BOXES * max(len(expected), (labels >= 0).sum())


def _on_canvas(image: Tensor, size: Tensor) -> Tensor:
    """A batch of this one image, padded with grey to its extent."""
    spare, grey = canvas.extents_in_graph(size) - size, np.array(canvas.GREY, "float32")
    padded = ops.pad(image - grey, [(0, spare[1]), (0, spare[0]), (0, 0)]) + grey
    return ops.reshape(padded, (1, ops.shape(padded)[0], -1, 3))
