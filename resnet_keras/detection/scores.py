"""A detector's scores on annotated images, and the table and pictures that show them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from resnet_keras.detection.data.dataset import AnnotatedImage
from resnet_keras.detection.results import Detection, draw_boxes
from resnet_keras.utils.bit_depth import Range
from resnet_keras.utils.images import decode
from resnet_keras.utils.tables import Table

_WRONG, _MISSED, _RIGHT = 0, 1, 2  # These are also the colours of `draw_boxes`: orange, blue and green.
_DRAWN_SIDE = 480
_MOST_CAPTIONS = 3  # for each kind of fault in an image. More would hide the objects of a crowded one.


class Faults(NamedTuple):
    """What a detector made of one image, at its best threshold and an IoU of 0.5.

    Attributes:
        image: the image and its objects.
        right: the detections that found an object.
        wrong: those that did not.
        missed: the indices of the objects that were not found.
    """

    image: AnnotatedImage
    right: list[Detection]
    wrong: list[Detection]
    missed: list[int]


@dataclass(frozen=True, repr=False)
class Scores:
    """What `evaluate` found. It prints as a table, and in a notebook it also draws its worst images.

    Classes without objects in the data have no row. Precision and recall count a box that has an IoU of 0.5.

    Attributes:
        ap50_by_class: each class's average precision at IoU 0.5, as COCO defines it. `ap50` is their mean.
        ap_by_class: the same, averaged over the IoUs from 0.5 to 0.95. `ap` is their mean.
        threshold: the `min_score` that gives the best F1 over all objects.
        precision: at that threshold, the share of all detections that are right.
        recall: likewise, the share of all objects that are found.
        precision_by_class: the same for each class.
        recall_by_class: the same for each class.
        worst: the images that have any wrong or missed object, those with most first.
        value_range: the range that the images were read on, if they are not 8-bit.
    """

    ap50_by_class: dict[str, float]
    ap_by_class: dict[str, float]
    threshold: float = 1.0
    precision: float = 0.0
    recall: float = 0.0
    precision_by_class: dict[str, float] = field(default_factory=dict)
    recall_by_class: dict[str, float] = field(default_factory=dict)
    worst: Sequence[Faults] = field(default=(), compare=False)
    value_range: Range | None = None

    @property
    def ap50(self) -> float:
        return float(np.mean(list(self.ap50_by_class.values())))

    @property
    def ap(self) -> float:
        return float(np.mean(list(self.ap_by_class.values())))

    def plot_worst(self, count: int = 4) -> Any:
        """A figure of the worst images. Right boxes are green, wrong ones orange, and missed objects blue.

        Args:
            count: how many to show.
        """
        from resnet_keras.utils.figures import gallery

        worst = self.worst[:count]
        titles = [f"{one.image.path.name[-40:]}: {len(one.wrong)} wrong, {len(one.missed)} missed" for one in worst]
        return gallery([self._drawn(one) for one in worst], titles, columns=2, width=1.7)

    def _drawn(self, faults: Faults) -> np.ndarray:
        image, right, wrong, missed = faults
        kinds = {
            _WRONG: [(one.box, f"{one.label}? {one.score:.2f}") for one in wrong],
            _MISSED: [(tuple(image.boxes[index]), f"missed {image.labels[index]}") for index in missed],
            _RIGHT: [(one.box, "") for one in right],
        }
        marks = [
            (box, caption if place < _MOST_CAPTIONS else "", kind)
            for kind in kinds
            for place, (box, caption) in enumerate(kinds[kind])
        ]
        boxes, captions, colours = map(list, zip(*marks, strict=True))
        photo = decode(image.path, value_range=self.value_range)
        return np.asarray(draw_boxes(photo, np.array(boxes), captions, colours, _DRAWN_SIDE))

    def _table(self) -> Table:
        by_class = (self.ap50_by_class, self.ap_by_class, self.precision_by_class, self.recall_by_class)
        rows = [(name, *(figures.get(name, 0) for figures in by_class)) for name in self.ap50_by_class]
        rows.append(("all", self.ap50, self.ap, self.precision, self.recall))
        cells = [(name, *(f"{value:.3f}" for value in values)) for name, *values in rows]
        title = f"Precision and recall are at the best threshold, {self.threshold:.3f}"
        return Table(cells, ("class", "AP50", "AP", "precision", "recall"), title)

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_() + (self.plot_worst().as_html() if self.worst else "")
