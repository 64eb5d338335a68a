"""COCO's average precision, for any number of objects in an image."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from resnet_keras.detection.data.dataset import AnnotatedImage, Annotations
from resnet_keras.detection.detector import Detector
from resnet_keras.detection.results import Detection
from resnet_keras.utils.tables import Table

_IOUS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_HIT, _MISS, _NOT_COUNTED = 1, 0, -1


@dataclass(frozen=True, repr=False)
class Scores:
    """COCO's average precision at IoU 0.5, and over 0.5 to 0.95. Classes without objects in the data are left out.

    Attributes:
        ap50_by_class: each class's average precision at IoU 0.5. `ap50` is their mean.
        ap_by_class: the same, averaged over the IoUs from 0.5 to 0.95. `ap` is their mean.
    """

    ap50_by_class: dict[str, float]
    ap_by_class: dict[str, float]

    @property
    def ap50(self) -> float:
        return float(np.mean(list(self.ap50_by_class.values())))

    @property
    def ap(self) -> float:
        return float(np.mean(list(self.ap_by_class.values())))

    def _table(self) -> Table:
        rows = [(name, ap50, self.ap_by_class[name]) for name, ap50 in self.ap50_by_class.items()]
        rows.append(("mean", self.ap50, self.ap))
        return Table([(name, f"{ap50:.3f}", f"{ap:.3f}") for name, ap50, ap in rows], ("class", "AP50", "AP"))

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


def evaluate(
    model: Detector,
    data: Annotations,
    precision: str = "float32",
    *,
    value_range: Sequence[float] | None = None,
    batch_size: int | None = None,
) -> Scores:
    """Score a detector, class by class.

    Args:
        model: the detector.
        data: what `read_annotations` gives.
        precision: "float32", "bfloat16" or "float16".
        value_range: the values of black and white in images that are not 8-bit. None: as in training.
        batch_size: how many images run together. None: as in `detect`.
    """
    check_can_evaluate(model.classes, data)
    found = model.detect(
        [image.path for image in data], 0.001, precision, value_range=value_range, batch_size=batch_size
    )
    return score(data, found)


def has_objects(data: Annotations) -> bool:
    return any(image.counted_labels for image in data)


def check_can_evaluate(classes: list[str], data: Annotations) -> None:
    data.check_classes(classes)
    if not has_objects(data):
        raise ValueError("the data has no boxes to score against")


def score(data: Annotations, detections: Iterable[Iterable[Detection]]) -> Scores:
    """The scores of what was found in each of the data's images."""
    judged: dict[str, list[tuple[float, np.ndarray]]] = defaultdict(list)
    for image, found in zip(data, detections, strict=True):
        judge = _Judge(image)
        for one in sorted(found, key=lambda one: -one.score):
            judged[one.label].append((one.score, judge(one)))

    counts = Counter(label for image in data for label in image.counted_labels)
    by_class = {name: _average_precisions(judged[name], counts[name]) for name in sorted(counts)}
    return Scores({n: float(ap[0]) for n, ap in by_class.items()}, {n: float(ap.mean()) for n, ap in by_class.items()})


class _Judge:
    """Called on an image's detections, best first, it gives each one's verdict at each of the IoUs."""

    def __init__(self, image: AnnotatedImage) -> None:
        self._image, self._labels, self._boxes = image, np.array(image.labels, str), image.boxes.astype(float)
        self._is_free = np.ones((len(_IOUS), len(image.boxes)), bool)

    def __call__(self, found: Detection) -> np.ndarray:
        box, boxes, crowd = np.array(found.box, float), self._boxes, self._image.crowd
        shared = np.maximum(np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2]), 0).prod(axis=1)
        area, areas = (box[2:] - box[:2]).prod(), (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        # A crowd holds whatever lies within it, however small that is.
        overlaps = shared / np.maximum(np.where(crowd, area, area + areas - shared), 1e-12)
        (near,) = np.nonzero((overlaps >= _IOUS[0]) & (self._labels == found.label))

        verdicts = np.full(len(_IOUS), _MISS, np.int8)
        # It takes the free object that it overlaps most, and a difficult one only where there is no other.
        for index in sorted(near, key=lambda index: (self._image.difficult[index], -overlaps[index], -index)):
            takes = (verdicts == _MISS) & self._is_free[:, index] & (overlaps[index] >= _IOUS)
            verdicts[takes] = _NOT_COUNTED if self._image.difficult[index] else _HIT
            self._is_free[takes, index] = crowd[index]
        return verdicts


def _average_precisions(judged: list[tuple[float, np.ndarray]], objects: int) -> np.ndarray:
    """At each of the IoUs, the mean over all recalls of the best precision at that recall or above."""
    verdicts = np.reshape([row for _, row in sorted(judged, key=lambda pair: -pair[0])], (-1, len(_IOUS)))
    means = []
    for column in verdicts.T:
        hits = np.cumsum(column[column != _NOT_COUNTED])
        precisions = np.append(hits / np.arange(1, len(hits) + 1), 0)  # A recall that is never reached has 0.
        best_from_here = np.maximum.accumulate(precisions[::-1])[::-1]
        means.append(best_from_here[np.searchsorted(hits / objects, _RECALLS)].mean())
    return np.array(means)
