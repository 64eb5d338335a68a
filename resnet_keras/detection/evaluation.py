"""COCO's average precision, for any number of objects in an image."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from resnet_keras.detection.data.dataset import AnnotatedImage, Annotations
from resnet_keras.detection.detector import Detector
from resnet_keras.detection.loading import load
from resnet_keras.detection.results import Detection
from resnet_keras.detection.scores import Faults, Scores
from resnet_keras.utils.files import PathLike

_IOUS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_HIT, _MISS, _NOT_COUNTED = 1, 0, -1


class _Judged(NamedTuple):
    found: Detection
    verdicts: np.ndarray  # at each of the IoUs
    taken: int | None  # the object that it found at the lowest


def evaluate(
    model: Detector | PathLike,
    data: Annotations,
    precision: str = "float32",
    *,
    value_range: Sequence[float] | None = None,
    batch_size: int | None = None,
) -> Scores:
    """Score a detector, class by class.

    Args:
        model: the detector, its file, or the folder of its run.
        data: what `read_annotations` gives.
        precision: "float32", "bfloat16" or "float16".
        value_range: the values of black and white in images that are not 8-bit. None: as in training.
        batch_size: how many images run together. None: as in `detect`.
    """
    model = model if isinstance(model, Detector) else load(model)
    check_can_evaluate(model.classes, data)
    found = model.detect(
        [image.path for image in data], 0.001, precision, value_range=value_range, batch_size=batch_size
    )
    return replace(score(data, found), value_range=found[0].value_range)


def has_objects(data: Annotations) -> bool:
    return any(image.counted_labels for image in data)


def check_can_evaluate(classes: list[str], data: Annotations) -> None:
    data.check_classes(classes)
    if not has_objects(data):
        raise ValueError("the data has no boxes to score against")


def score(data: Annotations, detections: Iterable[Iterable[Detection]]) -> Scores:
    """The scores of what was found in each of the data's images."""
    by_image = [
        list(map(_Judge(image), sorted(found, key=lambda one: -one.score)))
        for image, found in zip(data, detections, strict=True)
    ]
    judged = sorted((one for of_image in by_image for one in of_image), key=lambda one: -one.found.score)
    by_class: dict[str, list[_Judged]] = defaultdict(list)
    for one in judged:
        by_class[one.found.label].append(one)
    objects = Counter(label for image in data for label in image.counted_labels)
    aps = {name: _average_precisions(by_class[name], objects[name]) for name in sorted(objects)}

    threshold = _best_threshold(judged, objects.total())
    faults = [_faults(image, of_image, threshold) for image, of_image in zip(data, by_image, strict=True)]
    right = Counter(found.label for one in faults for found in one.right)
    claimed = right + Counter(found.label for one in faults for found in one.wrong)
    faults.sort(key=lambda one: -len(one.wrong) - len(one.missed))
    return Scores(
        ap50_by_class={name: float(ap[0]) for name, ap in aps.items()},
        ap_by_class={name: float(ap.mean()) for name, ap in aps.items()},
        threshold=threshold,
        precision=right.total() / max(claimed.total(), 1),
        recall=right.total() / max(objects.total(), 1),
        precision_by_class={name: right[name] / max(claimed[name], 1) for name in aps},
        recall_by_class={name: right[name] / objects[name] for name in aps},
        worst=[one for one in faults if one.wrong or one.missed],
    )


def _best_threshold(judged: list[_Judged], objects: int) -> float:
    """The score down to which these detections, best first, give the best F1."""
    counted = [one for one in judged if one.verdicts[0] != _NOT_COUNTED]
    if not counted:
        return 1.0
    scores, hits = np.array([one.found.score for one in counted]), np.cumsum([one.verdicts[0] for one in counted])
    f1 = 2 * hits / (np.arange(1, len(hits) + 1) + objects)
    is_a_cut = np.append(scores[:-1] > scores[1:], True)  # No threshold parts two equal scores.
    return float(scores[np.argmax(np.where(is_a_cut, f1, -1))])


def _faults(image: AnnotatedImage, judged: list[_Judged], threshold: float) -> Faults:
    kept = [one for one in judged if one.found.score >= threshold]
    right, wrong = ([one.found for one in kept if one.verdicts[0] == verdict] for verdict in (_HIT, _MISS))
    taken = {one.taken for one in kept}
    return Faults(image, right, wrong, [int(i) for i in np.flatnonzero(~image.difficult) if i not in taken])


class _Judge:
    """Called on an image's detections, best first, it gives each one's verdict at each of the IoUs."""

    def __init__(self, image: AnnotatedImage) -> None:
        self._image, self._labels, self._boxes = image, np.array(image.labels, str), image.boxes.astype(float)
        self._is_free = np.ones((len(_IOUS), len(image.boxes)), bool)

    def __call__(self, found: Detection) -> _Judged:
        box, boxes, crowd = np.array(found.box, float), self._boxes, self._image.crowd
        shared = np.maximum(np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2]), 0).prod(axis=1)
        area, areas = (box[2:] - box[:2]).prod(), (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        # A crowd holds whatever lies within it, however small that is.
        overlaps = shared / np.maximum(np.where(crowd, area, area + areas - shared), 1e-12)
        (near,) = np.nonzero((overlaps >= _IOUS[0]) & (self._labels == found.label))

        verdicts, taken = np.full(len(_IOUS), _MISS, np.int8), None
        # It takes the free object that it overlaps most, and a difficult one only where there is no other.
        for index in sorted(near, key=lambda index: (self._image.difficult[index], -overlaps[index], -index)):
            takes = (verdicts == _MISS) & self._is_free[:, index] & (overlaps[index] >= _IOUS)
            verdicts[takes] = _NOT_COUNTED if self._image.difficult[index] else _HIT
            self._is_free[takes, index] = crowd[index]
            taken = index if takes[0] else taken
        return _Judged(found, verdicts, taken)


def _average_precisions(judged: list[_Judged], objects: int) -> np.ndarray:
    """At each of the IoUs, the mean over all recalls of the best precision at that recall or above. Best first."""
    verdicts = np.reshape([one.verdicts for one in judged], (-1, len(_IOUS)))
    means = []
    for column in verdicts.T:
        hits = np.cumsum(column[column != _NOT_COUNTED])
        precisions = np.append(hits / np.arange(1, len(hits) + 1), 0)  # A recall that is never reached has 0.
        best_from_here = np.maximum.accumulate(precisions[::-1])[::-1]
        means.append(best_from_here[np.searchsorted(hits / objects, _RECALLS)].mean())
    return np.array(means)
