"""A stand-in for someone's keras-frcnn project: a minute's training that leaves the two files that it would."""

import pickle
import sys
from pathlib import Path

import keras
import numpy as np
from keras import ops

import resnet_keras as rk
from resnet_keras import frcnn

SIDE, STRIDE, ANCHOR, ROIS = 256, 16, 88, 8
SETTINGS = {
    "network": "resnet50",
    "im_size": SIDE,
    "anchor_box_scales": [ANCHOR],
    "anchor_box_ratios": [[1, 1]],
    "img_channel_mean": [103.939, 116.779, 123.68],
    "img_scaling_factor": 1.0,
    "rpn_stride": STRIDE,
    "std_scaling": 4.0,
    "classifier_regr_std": [8.0, 8.0, 4.0, 4.0],
}


def _overlaps(boxes: np.ndarray, objects: np.ndarray) -> np.ndarray:
    sides = np.minimum(boxes[:, None, 2:], objects[:, 2:]) - np.maximum(boxes[:, None, :2], objects[:, :2])
    shared, (ours, theirs) = sides.clip(0).prod(-1), ((x[:, 2:] - x[:, :2]).prod(-1) for x in (boxes, objects))
    return shared / (ours[:, None] + theirs - shared)


def _nearest(boxes: np.ndarray, objects: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each box: its object, whether that is near enough, and the shift and zoom that lead to it."""
    overlaps = _overlaps(boxes, objects)
    index = overlaps.argmax(1)
    (centre, size), (goal, goal_size) = (
        ((x[:, 2:] + x[:, :2]) / 2, x[:, 2:] - x[:, :2]) for x in (boxes, objects[index])
    )
    return index, overlaps.max(1) > 0.5, np.hstack([(goal - centre) / size, np.log(goal_size / size)])


def _example(image: rk.detection.AnnotatedImage, classes: list[str], random: np.random.Generator) -> list[np.ndarray]:
    """The two inputs and the four targets. A regression's target comes after its mask."""
    cells = SIDE // STRIDE
    centres = STRIDE * (np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5)
    _, is_object, moves = _nearest(np.hstack([centres - ANCHOR / 2, centres + ANCHOR / 2]), image.boxes)
    anchor_moves = np.hstack([is_object[:, None].repeat(4, 1), moves * SETTINGS["std_scaling"]])

    rois = image.boxes[np.arange(ROIS) % len(image.boxes)] + random.normal(0, 6, (ROIS, 4))
    rois[ROIS // 2 :] += np.tile(random.normal(0, 40, (ROIS // 2, 2)), 2)
    corners = np.round(rois[:, :2] / STRIDE).clip(0, cells - 2)
    sizes = np.round(rois[:, 2:] / STRIDE).clip(corners + 2, cells) - corners
    index, is_near, moves = _nearest(STRIDE * np.hstack([corners, corners + sizes]), image.boxes)
    labels = np.where(is_near, [classes.index(image.labels[i]) for i in index], len(classes))
    mask = (labels[:, None] == np.arange(len(classes))).repeat(4, 1)
    roi_moves = np.hstack([mask, np.tile(moves * SETTINGS["classifier_regr_std"], len(classes))])

    pixels = np.float32(keras.utils.load_img(image.path)) - SETTINGS["img_channel_mean"]
    on_the_grid = [x.reshape(cells, cells, -1) for x in (is_object, anchor_moves)]
    return [pixels, np.hstack([corners, sizes]), *on_the_grid, labels, roi_moves]


def _masked_error(mask_and_target, output):
    mask, target = ops.split(mask_and_target, 2, axis=-1)
    return ops.sum(mask * ops.square(output - target)) / (ops.sum(mask) + 1)


def train(data: rk.detection.Annotations, folder: Path) -> Path:
    """Write `model_frcnn.hdf5` and `config.pickle`. The images must be squares of 256 pixels."""
    keras.utils.set_random_seed(0)
    nn, random = frcnn.Network(variant="torchvision", depth=18), np.random.default_rng(0)
    image, rois = keras.Input((None, None, 3)), keras.Input((None, 4))
    base = nn.nn_base(image)
    model = keras.Model([image, rois], nn.rpn(base, 1)[:2] + nn.classifier(base, rois, ROIS, len(data.classes) + 1))
    rk.load_weights(model, "imagenet", new_head=True)

    examples = [_example(one, data.classes, random) for one in list(data) * 4]
    arrays = [np.float32(column) for column in zip(*examples, strict=True)]
    losses = ["binary_crossentropy", _masked_error, "sparse_categorical_crossentropy", _masked_error]
    fast = rk.optimize(model)
    fast.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(2e-3, len(examples) // 2)), losses)
    fast.fit(arrays[:2], arrays[2:], batch_size=2, verbose=0)

    rk.save_weights(model, folder / "model_frcnn.hdf5")
    # A pickle names its class by module, and keras-frcnn's scripts may have theirs in the main one.
    config_class = sys.modules["__main__"].Config = type("Config", (), {"__module__": "__main__"})
    config = config_class()
    vars(config).update(SETTINGS, class_mapping={name: index for index, name in enumerate([*data.classes, "bg"])})
    (folder / "config.pickle").write_bytes(pickle.dumps(config))
    return folder / "model_frcnn.hdf5"
