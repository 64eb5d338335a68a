"""Tiny runs of both kinds, for tests that need a process of their own."""

import numpy as np
from PIL import Image

import resnet_keras as rk
from tests.detection import shapes
from tests.helpers import TINY_BASIC, tiny


def write_data(folder):
    shapes.as_voc(folder / "boxes", shapes.draw(folder / "boxes", 4))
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


def detect(folder, out, **options):
    options = {"epochs": 2, "batch_size": 2, "size": 96, "precision": "float32"} | options
    return rk.detection.train(
        rk.detection.read_annotations(f"{folder}/boxes"), out, weights=f"{folder}/start.h5", **options
    )
