"""Average precision, against pycocotools and cases worked out by hand."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from resnet_keras.detection import Annotations, Detection
from resnet_keras.detection.evaluation import has_objects, score
from tests.detection.made_up import annotated

CLASSES = ["a", "b", "c"]


def by_pycocotools(data, detections):
    """Each class's precisions, as (IoU, recall)."""

    def entry(image, label, box, **more):
        x1, y1, x2, y2 = map(float, box)
        where = {"image_id": image, "category_id": CLASSES.index(label), "bbox": [x1, y1, x2 - x1, y2 - y1]}
        return where | {"area": 1, "iscrowd": 0} | more

    def indexed(entries):
        coco = COCO()
        coco.dataset = {
            "images": [{"id": index} for index in range(len(data))],
            "categories": [{"id": index} for index in range(len(CLASSES))],
            "annotations": [entry | {"id": index + 1} for index, entry in enumerate(entries)],
        }
        coco.createIndex()
        return coco

    # pycocotools ignores an object whose area is outside the range that it scores.
    truth = [
        entry(index, label, box, area=-1 if difficult else 1, iscrowd=int(crowd))
        for index, image in enumerate(data)
        for label, box, difficult, crowd in zip(image.labels, image.boxes, image.difficult, image.crowd, strict=True)
    ]
    found = [entry(index, d.label, d.box, score=d.score) for index, own in enumerate(detections) for d in own]
    scorer = COCOeval(indexed(truth), indexed(found), "bbox")
    scorer.params.areaRng, scorer.params.maxDets = [[0, 2]], [100]
    scorer.evaluate()
    scorer.accumulate()
    by_class = zip(CLASSES, np.moveaxis(scorer.eval["precision"][..., 0, 0], -1, 0), strict=True)
    return {name: precisions for name, precisions in by_class if precisions[0, 0] >= 0}


@given(st.integers(0, 9999), st.integers(1, 20))
def test_scores_equal_those_of_pycocotools(seed, most):
    random, images, detections = np.random.default_rng(seed), [], []

    def some(count):
        # Whole pixels in a small image make many boxes overlap, and some of them equally.
        corners = random.integers(0, 6, (count, 2))
        return np.hstack([corners, corners + random.integers(8, 12, (count, 2))]), random.choice(
            CLASSES, count
        ).tolist()

    for count in random.integers(0, most + 1, 4):
        kind = random.choice(3, count, p=(0.7, 0.2, 0.1))
        images.append(annotated(*some(count), difficult=kind > 0, crowd=kind == 2))
        found = zip(*some(random.integers(2 * most)), strict=True)
        detections.append([Detection(label, round(random.random(), 1), tuple(box)) for box, label in found])
    assume(has_objects(data := Annotations(images)))

    ours, expected = score(data, detections), by_pycocotools(data, detections)
    assert ours.ap50_by_class == pytest.approx({name: table[0].mean() for name, table in expected.items()})
    assert ours.ap_by_class == pytest.approx({name: table.mean() for name, table in expected.items()})


def test_difficult_objects_count_neither_for_nor_against():
    truth = [(0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10)]
    data = Annotations([annotated(truth, difficult=[False, False, True])])
    hit, on_difficult, miss, second_hit = (
        Detection("a", s, box) for s, box in ((0.9, truth[0]), (0.8, truth[2]), (0.7, (60, 0, 70, 9)), (0.6, truth[1]))
    )
    assert score(data, [[hit, second_hit, hit._replace(label="unseen")]]).ap50_by_class == {"a": pytest.approx(1)}
    assert score(data, [[hit, on_difficult, second_hit]]).ap50 == pytest.approx(1)
    assert score(data, [[hit, miss, second_hit]]).ap50 == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert score(data, [[]]).ap50 == 0


def test_every_object_of_a_crowded_image_counts():
    truth = [(left, 0, left + 9, 9) for left in range(0, 5000, 10)]
    assert score(Annotations([annotated(truth)]), [[Detection("a", 0.9, box) for box in truth]]).ap == 1


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 6)), min_size=1, max_size=12), st.integers(1, 3))
def test_the_best_threshold_is_that_of_trying_each_one(guesses, never_found):
    """Each guess lies on an object of its own, or else on nothing."""
    boxes = [(20 * index, 0, 20 * index + 10, 10) for index in range(len(guesses) + never_found)]
    objects = [box for box, (hits, _) in zip(boxes, guesses, strict=False) if hits] + boxes[len(guesses) :]
    found = [Detection("a", tenths / 10, box) for box, (_, tenths) in zip(boxes, guesses, strict=False)]
    scores = score(Annotations([annotated(objects, size=(400, 10))]), [found])

    def at(threshold):
        kept = [hits for hits, tenths in guesses if tenths / 10 >= threshold]
        return 2 * sum(kept) / (len(kept) + len(objects)), sum(kept) / len(kept), sum(kept) / len(objects), kept

    f1, precision, recall, kept = at(scores.threshold)
    assert f1 == max(at(one.score)[0] for one in found)
    assert (scores.precision, scores.recall, scores.recall_by_class["a"]) == (precision, recall, recall)
    (worst,) = scores.worst
    assert (len(worst.wrong), len(worst.missed)) == (kept.count(False), len(objects) - sum(kept))
