"""Tiny runs of both kinds, for tests that need a process of their own."""

from functools import partial
from unittest import mock

import keras
import numpy as np
from PIL import Image

import resnet_keras as rk
from resnet_keras.detection import Scores
from resnet_keras.detection.training import recipe, validating
from resnet_keras.detection.training.defaults import Defaults
from tests.detection import shapes
from tests.helpers import TINY_BASIC, tiny

MIXED_SIZES = [(160, 128), (200, 120), (130, 130), (128, 160), (100, 190), (120, 140)]


def write_data(folder, sizes=((160, 128), (176, 128)) * 2):
    shapes.as_voc(folder / "boxes", shapes.stretch(folder / "boxes", sizes))
    random = np.random.default_rng(0)
    for name, colour in shapes.COLOURS.items():
        (folder / "classes" / name).mkdir(parents=True)
        for index in range(10):
            noisy = np.clip(random.normal(colour, 40, (40, 48, 3)), 0, 255).astype("uint8")
            Image.fromarray(noisy).save(folder / "classes" / name / f"{index}.png")
    rk.save_weights(tiny(depth=TINY_BASIC), folder / "start.h5")
    return folder


def finetune(folder, out, **options):
    options = {"epochs": 2, "batch_size": 4, "size": 32, "precision": "float32"} | options
    return rk.finetune(f"{folder}/classes", out, weights=f"{folder}/start.h5", **options)


NARROW = partial(rk.detection.FasterRCNN, channels=16)


def detect(folder, out, build=NARROW, **options):
    """The pyramid is narrow, and the closing score on the training images is left out, since both take seconds."""
    options = {"epochs": 2, "batch_size": 2, "size": 96, "precision": "float32"} | options
    data = rk.detection.read_annotations(f"{folder}/boxes")
    evaluate = validating.evaluate if "validation" in options else lambda *_, **__: Scores({"": np.nan}, {"": np.nan})
    with mock.patch.object(recipe, "FasterRCNN", build), mock.patch.object(validating, "evaluate", evaluate):
        return rk.detection.train(data, out, weights=f"{folder}/start.h5", **options)


def detect_from_one_start(folder, out, **options):
    """As `detect`, but alike on every backend and device.

    NumPy draws the new layers' weights, since each backend's own generator gives others. The learning rates are fixed,
    since a GPU has defaults of its own.
    """

    def build(**arguments):
        model, random = NARROW(**arguments), np.random.default_rng(0)
        for weight in model.weights:
            if weight.path.startswith(("fpn", "rpn", "box", "second_box")) and weight.name == "kernel":
                weight.assign(random.normal(0, 0.02, weight.shape))
        return model

    with mock.patch.object(recipe, "defaults_for", lambda _: Defaults(None, 4e-4, 1 / 4)):
        return detect(folder, out, build, **options)


def assert_same_training(path, expected):
    """Four or more steps of Adam move a weight by some 1e-4, so this is a small part of what was learnt."""
    pairs = zip(keras.saving.load_model(path).get_weights(), expected.get_weights(), strict=True)
    assert max(np.abs(ours - theirs).mean() / max(np.abs(theirs).mean(), 1) for ours, theirs in pairs) < 3e-6
