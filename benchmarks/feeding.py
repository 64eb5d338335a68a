"""The detector's input pipeline alone: JPEG files to zoomed and mirrored batches on the device."""

import tempfile
import time

import numpy as np

from benchmarks import photos
from resnet_keras.detection.training import feeding
from resnet_keras.detection.training.augmenting import Variety

IMAGES, BATCH_SIZE, EPOCHS = 320, 16, 6


def images_per_second(data, size):
    """The rate of each epoch."""
    batches = feeding.training_batches(data, data.classes, size, BATCH_SIZE, 0, Variety(mirror=True), value_range=None)
    ends = [time.perf_counter()]
    for step, _ in enumerate(batches.on_device(range(EPOCHS * batches.per_epoch)), 1):
        if step % batches.per_epoch == 0:
            ends.append(time.perf_counter())
    return len(data) / np.diff(ends)


def main(options):
    print(
        "\nAugmented images per second at a short side of 640\n\n| photos | first epoch | later ones |\n|---|---|---|"
    )
    for size in ((640, 640), (1600, 1200)):
        with tempfile.TemporaryDirectory() as folder:
            first, *later = images_per_second(photos.annotated(folder, IMAGES, size), 640)
        spread = f"{np.median(later):.0f} ({min(later):.0f} to {max(later):.0f})"
        print(f"| {size[0]}x{size[1]} | {first:.0f} | {spread} |", flush=True)
