"""Building and loading ResNet-50 from h5, and the first result, each in a new process."""

import subprocess
import sys
import tempfile

import keras
import numpy as np

import resnet_keras as rk

PROGRAM = """
import re, sys, time, keras, numpy as np, resnet_keras as rk
keras.ops.zeros(1)
start = time.perf_counter()
model = {load}
seconds = [time.perf_counter() - start]
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
megabytes = [peak()]
{first}
print(*seconds, *megabytes, time.perf_counter() - start, peak())
"""
OURS = "rk.resnet(weights=sys.argv[1])"
CONTESTANTS = {
    "keras.applications, then `predict`": (
        "keras.applications.ResNet50(weights=sys.argv[1])",
        "model.predict(np.array(keras.utils.load_img(sys.argv[2], target_size=(224, 224)))[None], verbose=0)",
    ),
    "**resnet, then `classify`**": (OURS, "rk.classify(model, sys.argv[2])"),
    "**resnet, then `Predictor`**": (OURS, "rk.Predictor(model)(np.zeros((1, 224, 224, 3)))"),
}


def main(options):
    figures = {name: [] for name in CONTESTANTS}
    with tempfile.TemporaryDirectory() as folder:
        keras.applications.ResNet50(weights=None).save(path := f"{folder}/resnet50.h5")
        for _ in range(5):
            for name, (load, first) in CONTESTANTS.items():
                command = [sys.executable, "-c", PROGRAM.format(load=load, first=first), path, rk.SAMPLE_PHOTO]
                figures[name].append(subprocess.run(command, capture_output=True, check=True).stdout.split())
    print("\nFrom an h5 file, after the imports\n")
    print("| | loaded, s | peak, MB | first result, s | peak, MB |\n|---|---|---|---|---|")
    for name, rows in figures.items():
        values = np.array(rows, float)
        load, memory, first, later = np.median(values, axis=0)
        spread = f"{values[:, 0].min():.2f} to {values[:, 0].max():.2f}"
        print(f"| {name} | {load:.2f} ({spread}) | {memory:.0f} | {first:.2f} | {later:.0f} |", flush=True)
