"""Average precision, by pycocotools."""

import contextlib
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from resnet_keras.detection.data.dataset import Annotations
from resnet_keras.detection.model import FasterRCNN
from resnet_keras.detection.results import Detections
from resnet_keras.utils.errors import optional_import
from resnet_keras.utils.tables import Table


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
    model: FasterRCNN,
    data: Annotations,
    precision: str = "float32",
    *,
    value_range: Sequence[float] | None = None,
    batch_size: int | None = None,
) -> Scores:
    """Score a detector, class by class. It needs the detection extra.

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
    return score(data, found, model.classes)


def check_can_evaluate(classes: list[str], data: Annotations) -> None:
    optional_import("pycocotools", "detection")
    data.check_classes(classes)
    if all(image.difficult.all() for image in data):
        raise ValueError("the data has no boxes to score against")


def score(data: Annotations, detections: Iterable[Detections], classes: list[str]) -> Scores:
    def entry(image: int, label: str, box: Any, **more: float) -> dict[str, Any]:
        x1, y1, x2, y2 = map(float, box)
        common = {"image_id": image, "category_id": classes.index(label), "bbox": [x1, y1, x2 - x1, y2 - y1]}
        return common | {"area": 1, "iscrowd": 0} | more

    # pycocotools ignores an object whose area is outside the range that it scores.
    truth = [
        entry(index, label, box, area=-1 if difficult else 1, iscrowd=int(crowd))
        for index, image in enumerate(data)
        for label, box, difficult, crowd in zip(image.labels, image.boxes, image.difficult, image.crowd, strict=True)
    ]
    found = [entry(index, d.label, d.box, score=d.score) for index, own in enumerate(detections) for d in own]

    def indexed(entries: list[dict[str, Any]]) -> Any:
        coco = optional_import("pycocotools.coco", "detection").COCO()
        coco.dataset = {
            "images": [{"id": index} for index in range(len(data))],
            "categories": [{"id": index} for index in range(len(classes))],
            "annotations": [entry | {"id": index + 1} for index, entry in enumerate(entries)],
        }
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        scorer = optional_import("pycocotools.cocoeval", "detection").COCOeval(indexed(truth), indexed(found), "bbox")
        scorer.params.areaRng, scorer.params.maxDets = [[0, 2]], [100]
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"][..., 0, 0]  # (IoU threshold, recall, class)
    present = {name: precision[..., index] for index, name in enumerate(classes) if precision[0, 0, index] >= 0}
    return Scores({n: float(p[0].mean()) for n, p in present.items()}, {n: float(p.mean()) for n, p in present.items()})
