"""python -m benchmarks.old_detector CHECKOUT CHECKPOINT PHOTOS: `detect` beside a migrated checkout's test script."""

import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import resnet_keras as rk
from benchmarks.timing import report
from resnet_keras.training.strategy import training_precision
from resnet_keras.utils import hardware

ROUNDS = 3
checkout, checkpoint, folder = (Path(argument).resolve() for argument in sys.argv[1:])
photos, detector = rk.list_images(folder), rk.detection.load(checkpoint)


def script():
    """The times that the script prints for each photo. They leave out its start and the writing of its pictures."""
    command = [sys.executable, "test_frcnn.py", "--path", folder]
    # It runs one image at a time, so where oneDNN has to be turned on, the script is far quicker without.
    environment = {name: value for name, value in os.environ.items() if name != "TF_ENABLE_ONEDNN_OPTS"}
    printed = subprocess.run(command, cwd=checkout, env=environment, check=True, capture_output=True, text=True).stdout
    return list(map(float, re.findall(r"Elapsed time = (\S+)", printed)))


def ours(precision):
    times = []
    for photo in photos:
        start = time.perf_counter()
        detector.detect(photo, precision=precision)
        times.append(time.perf_counter() - start)
    return times


def ours_on_folder(precision):
    start = time.perf_counter()
    detector.detect(photos, precision=precision)
    return [(time.perf_counter() - start) / len(photos)] * 2


contestants = {"test_frcnn.py": script}
for precision in dict.fromkeys(["float32", training_precision(None)]):  # bfloat16 only where the hardware has it
    contestants[f"**{precision}, one photo**"] = partial(ours, precision)
    contestants[f"**{precision}, the folder**"] = partial(ours_on_folder, precision)
# Each one's first photo is left out, since it pays for the tracing.
rounds = [[np.median(run()[1:]) for run in contestants.values()] for _ in range(ROUNDS)]
print(f"{hardware.describe()}; short side {detector.size}")
report("From a file to boxes", dict(zip(contestants, np.transpose(rounds), strict=True)), ["test_frcnn.py"])
