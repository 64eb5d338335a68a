"""JPEG files to measure on, made from the bundled photo."""

import itertools
from pathlib import Path

import numpy as np
from PIL import Image

import resnet_keras as rk


def to_classify(folder, given=None):
    """The user's photos, or else 50 of about ImageNet's size, which are written to `folder`."""
    for index in range(0 if given else 50):
        Image.open(rk.SAMPLE_PHOTO).resize((450 + 2 * index, 375)).save(f"{folder}/{index}.jpg", quality=90)
    return rk.list_images(given or folder)


def repeated(paths, count):
    return list(itertools.islice(itertools.cycle(paths), count))


def annotated(folder, count, size):
    """Annotations for `count` new photos of this (width, height), with 12 random boxes of three classes each."""
    random, lines = np.random.default_rng(0), []
    photo = np.asarray(Image.open(rk.SAMPLE_PHOTO).resize(size))
    for index in range(count):
        Image.fromarray(np.roll(photo, index, axis=1)).save(f"{folder}/{index}.jpg", quality=90)
        corners, sides = random.uniform(0, 0.6, (12, 2)) * size, random.uniform(0.05, 0.4, (12, 2)) * size
        for box in np.hstack([corners, corners + sides]).astype(int):
            lines.append(f"{index}.jpg,{','.join(map(str, box))},{random.choice(['cat', 'dog', 'bird'])}\n")
    (path := Path(folder, "boxes.txt")).write_text("".join(lines))
    return rk.detection.read_annotations(path)
