"""However a training picture is made, its boxes stay on their objects."""

import numpy as np
import pytest
from PIL import Image

from resnet_keras.detection import Annotations, fit_to
from resnet_keras.detection.targets import IGNORED
from resnet_keras.detection.training import feeding
from resnet_keras.detection.training.augmenting import Variety
from tests.detection.made_up import annotated


def red_squares(folder, size, side):
    random, images = np.random.default_rng(0), []
    for index in range(4):
        image, boxes = Image.new("RGB", size, (0, 0, 255)), []
        for third in range(3):
            left, top = third * size[0] // 3 + random.integers(size[0] // 3 - side - 4), random.integers(size[1] - side)
            boxes.append((int(left), int(top), int(left + side), int(top + side)))
            image.paste((255, 0, 0), boxes[-1])
        image.save(path := folder / f"{index}.png")
        images.append(annotated(boxes, size=size, path=path))
    return Annotations(images)


def pictures(data, size, variety):
    batches = feeding.training_batches(data, data.classes, size, 2, 0, variety, None)
    for inputs, truth in map(batches.at, range(15)):
        yield from zip(inputs["image"], truth["boxes"], truth["labels"], truth["rough_boxes"], strict=True)


def covered_by(boxes, image, margin):
    mask = np.zeros(image.shape[:2], bool)
    for x1, y1, x2, y2 in np.maximum(np.round(boxes + np.array([-1, -1, 1, 1]) * margin), 0).astype(int):
        mask[y1:y2, x1:x2] = True
    return mask


@pytest.mark.parametrize("variety", [Variety(), Variety(mirror=True, strong=True)])
@pytest.mark.parametrize(("image_size", "size"), [((240, 160), 128), ((1360, 800), 832)])
def test_boxes_cover_their_objects_and_nothing_else(image_size, size, variety, tmp_path):
    for image, boxes, labels, _ in pictures(red_squares(tmp_path, image_size, 30), size, variety):
        is_red, boxes = image[..., 0] > image[..., 2].astype(int) + 40, boxes[labels != 0]
        assert is_red[covered_by(boxes, image, -1)].all()
        assert not is_red[~covered_by(boxes, image, 1)].any()


def test_small_objects_in_large_photos_are_seen_in_crops_at_their_own_resolution(tmp_path):
    data = red_squares(tmp_path, (2400, 1600), 16)
    assert fit_to(data)["size"] == 1600
    seen = list(pictures(data, 1600, Variety()))
    assert {image.shape for image, *_ in seen} == {(384, 384, 3)}
    widths = [np.max(boxes[:, 2] - boxes[:, 0]) for _, boxes, labels, _ in seen if (labels > 0).any()]
    assert len(seen) / 2 < len(widths) < len(seen)
    assert 0.8 * 16 <= np.median(widths) <= 1.1 * 16


def test_an_object_that_is_mostly_cut_off_is_ignored(tmp_path):
    data = red_squares(tmp_path, (1360, 800), 200)
    areas = {True: [], False: []}
    for _, boxes, labels, _ in pictures(data, 800, Variety()):
        for (x1, y1, x2, y2), label in zip(boxes[labels != 0], labels[labels != 0], strict=True):
            areas[label == IGNORED].append((x2 - x1) * (y2 - y1) / 200**2)
    assert max(areas[True]) < 0.4 * 1.13**2 and min(areas[False]) > 0.4 * 0.79**2


def test_rough_boxes_range_from_exact_to_well_off(tmp_path):
    for _, boxes, labels, rough in pictures(red_squares(tmp_path, (240, 160), 30), 160, Variety()):
        offsets = np.abs(rough[:, None] - boxes[labels > 0]).max(axis=2).min(axis=1)
        assert offsets.min() < 1e-3 and 8 < offsets.max() < 50
