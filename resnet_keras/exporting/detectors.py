"""The export of a detector: one image of any size goes in, and its boxes come out."""

import numpy as np
from keras import ops

from resnet_keras.detection.detector import Detector
from resnet_keras.exporting.plan import Plan, Runner
from resnet_keras.fast.frozen import Servable
from resnet_keras.fast.programs import without_tf32
from resnet_keras.network.base import Tensor
from resnet_keras.utils.bundled import SAMPLE_PHOTO
from resnet_keras.utils.images import decode

OUTPUTS = ("boxes", "scores", "labels")
# Rounding decides between boxes of nearly equal score, so a few may differ in a correct file.
_LEAST_SHARE_OF_EQUAL_BOXES = 0.9
_MOST_SCORE_OFF = 5e-3


def plan_for_detector(detector: Detector) -> Plan:
    import tensorflow as tf

    portable, resizing = detector.portable(), detector.resizing
    resize = resizing.description() | ({"value_range": detector.value_range} if detector.value_range else {})

    def find(image: Tensor) -> dict[str, Tensor]:
        _, height, width, _ = ops.shape(image)
        original = ops.stack([width, height])
        batch, size = resizing.batch_in_graph(image[0], original)
        original, size = ops.cast(original, "float32"), ops.cast(size, "float32")
        found = portable.find(batch, size[None])
        boxes = resizing.to_original_in_graph(found.boxes, original, size)
        return {"boxes": boxes, "scores": found.scores, "labels": found.labels}

    def find_fault(run: Runner) -> str | None:
        photo = np.asarray(decode(SAMPLE_PHOTO))
        # The photo fills all places for boxes, and a strip of it leaves some empty. Without a limit on the long side,
        # a whole strip would be enlarged beyond all reason.
        strip = photo[:8] if "longest_side" in resize else photo[:8, :12]
        is_right = all(_finds_the_same(run, detector, image) for image in (photo, strip))
        return None if is_right else "its boxes differ from those of detect"

    image = tf.TensorSpec((1, None, None, 3), tf.float32, "image")
    servable = Servable(portable.frozen, find, [image], list(OUTPUTS))
    return Plan(servable, {"classes": detector.classes, "resize": resize}, find_fault)


def _finds_the_same(run: Runner, detector: Detector, image: np.ndarray) -> bool:
    with without_tf32():
        outputs = run(image[None].astype(np.float32))
    boxes, scores, labels = (outputs[name][0] for name in OUTPUTS)
    (expected,) = detector.detect(image, min_score=0)
    is_equal = (
        (np.abs(expected.boxes[:, None] - boxes).max(axis=2, initial=0) <= detector.resizing.most_pixels_off)
        & (np.abs(expected.scores[:, None] - scores) <= _MOST_SCORE_OFF)
        & (np.array([detector.classes.index(label) for label in expected.labels])[:, None] == labels)
    )
    return is_equal.any(axis=1).sum() >= _LEAST_SHARE_OF_EQUAL_BOXES * max(len(expected), (labels >= 0).sum())
