"""The peak memory of exporting, and of a new Predictor that six threads call at once, each in a new process."""

import subprocess
import sys
import tempfile

PROGRAM = """
import re, sys, time, numpy as np, resnet_keras as rk
from concurrent.futures import ThreadPoolExecutor
start, model = time.perf_counter(), rk.resnet({depth})
{work}
print(time.perf_counter() - start, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
THREADS = "list(ThreadPoolExecutor({0}).map(rk.Predictor(model), np.zeros((12, 1, 224, 224, 3), np.uint8)))"
CASES = {
    "ResNet-50, loaded": (50, ""),
    "ResNet-50 to ONNX": (50, "rk.export(model, sys.argv[1] + '/m.onnx')"),
    "ResNet-50 to LiteRT": (50, "rk.export(model, sys.argv[1] + '/m.tflite')"),
    "ResNet-50 to a SavedModel": (50, "rk.export(model, sys.argv[1] + '/saved')"),
    "ResNet-18 in a `Predictor`, one thread": (18, THREADS.format(1)),
    "ResNet-18 in a `Predictor`, six threads": (18, THREADS.format(6)),
    "ResNet-50 in a `Predictor`, one thread": (50, THREADS.format(1)),
    "ResNet-50 in a `Predictor`, six threads": (50, THREADS.format(6)),
}


def main(options):
    print("\nPeak memory, imports included\n\n| | peak, MB | s, after the imports |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, (depth, work) in CASES.items():
            command = [sys.executable, "-c", PROGRAM.format(depth=depth, work=work), folder]
            seconds, kilobytes = subprocess.run(command, capture_output=True, check=True).stdout.split()[-2:]
            print(f"| {name} | {int(kilobytes) / 1024:.0f} | {float(seconds):.1f} |", flush=True)
