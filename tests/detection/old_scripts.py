"""The old projects' way from a photo to boxes, in plain loops, with OpenCV and Pillow for the resizing."""

import itertools
import math

import cv2
import numpy as np
from PIL import Image


def overlap(a, b):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared + 1e-12)


def survivors(candidates, limit, count):
    """Each candidate is (score, label, box)."""
    kept = []
    for score, label, box in sorted(candidates, key=lambda candidate: -candidate[0]):
        if len(kept) < count and all(label != other or overlap(box, rival) <= limit for _, other, rival in kept):
            kept.append((score, label, box))
    return kept


def moved(centre_x, centre_y, width, height, deltas):
    """x, y, w, h."""
    dx, dy, dw, dh = map(float, deltas)
    new_width, new_height = width * math.exp(dw), height * math.exp(dh)
    return centre_x + dx * width - new_width / 2, centre_y + dy * height - new_height / 2, new_width, new_height


def target_size(photo, short):
    height, width, _ = photo.shape
    ratio = short / min(width, height)
    return ((short, int(ratio * height)) if width <= height else (int(ratio * width), short)), ratio


def run(model, image, rois):
    return [np.asarray(output)[0] for output in model([image[None].astype("float32"), np.float32([rois])])]


def keras_frcnn(model, config, photo):
    size, ratio = target_size(photo, config["im_size"])
    image = cv2.resize(photo, size, interpolation=cv2.INTER_CUBIC)
    image = (image - np.array(config["img_channel_mean"])) / config["img_scaling_factor"]
    scores, deltas, *_ = run(model, image, [[0, 0, 1, 1]])
    shapes = [(s * w / 16, s * h / 16) for s in config["anchor_box_scales"] for w, h in config["anchor_box_ratios"]]
    rows, columns, _ = scores.shape
    candidates = []
    for row, column, k in np.ndindex(scores.shape):
        own = deltas[row, column, 4 * k : 4 * k + 4] / config["std_scaling"]
        x, y, w, h = map(round, moved(column, row, *shapes[k], own))
        box = max(x, 0), max(y, 0), min(x + max(w, 1), columns - 1), min(y + max(h, 1), rows - 1)
        if box[0] < box[2] and box[1] < box[3]:
            candidates.append((scores[row, column, k], 0, box))
    rois = [(x1, y1, x2 - x1, y2 - y1) for _, _, (x1, y1, x2, y2) in survivors(candidates, 0.7, 300)]

    objects = []
    for (x, y, w, h), chances, own in zip(rois, *run(model, image, rois)[2:], strict=True):
        if (label := chances.argmax()) < len(chances) - 1:
            own = own[4 * label : 4 * label + 4] / config["classifier_regr_std"]
            x, y, w, h = map(round, moved(x + w / 2, y + h / 2, w, h, own))
            if w and h:
                objects.append((chances[label], label, (x, y, x + w, y + h)))
    return [(score, label, [16 * v // ratio for v in box]) for score, label, box in survivors(objects, 0.5, 300)]


def bubbliiiing(model, photo, sizes=(128, 256, 512)):
    size, _ = target_size(photo, 600)
    image = np.asarray(Image.fromarray(photo).resize(size, Image.BICUBIC))[..., ::-1] - [103.939, 116.779, 123.68]
    scores, deltas, *_ = run(model, image, [[0, 0, 1, 1]])
    shapes = [(w * s, h * s) for (w, h), s in itertools.product([(1, 1), (1, 2), (2, 1)], sizes)]

    def moved_box(box, own):
        x1, y1, x2, y2 = box
        x, y, w, h = moved((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, own)
        return np.array([x, y, x + w, y + h])

    candidates = []
    for row, column, k in np.ndindex(scores.shape):
        centre, half = np.array([column + 0.5, row + 0.5]) * 16, np.array(shapes[k]) / 2
        anchor = np.clip(np.hstack([centre - half, centre + half]) / np.tile(size, 2), 0, 1)
        box = np.clip(moved_box(anchor, deltas[row, column, 4 * k : 4 * k + 4] / 4), 0, 1)
        candidates.append((scores[row, column, k], 0, box.tolist()))
    best = sorted(candidates, key=lambda candidate: -candidate[0])[:12_000]
    proposals = np.array([box for _, _, box in survivors(best, 0.7, 150)])

    objects = []
    for box, chances, own in zip(proposals, *run(model, image, proposals[:, [1, 0, 3, 2]])[2:], strict=True):
        label = chances[:-1].argmax()
        objects.append((chances[label], label, moved_box(box, own[4 * label : 4 * label + 4] / [8, 8, 4, 4])))
    return [(score, label, box * np.tile(photo.shape[1::-1], 2)) for score, label, box in survivors(objects, 0.3, 150)]
