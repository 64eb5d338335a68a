"""A GPU, from the host and back, beside PyTorch. It runs on either backend, and needs torchvision.

Without a GPU it is a rehearsal on small jobs, whose figures mean nothing.
"""

import contextlib
import io
import re
import tempfile
import time
from functools import partial

import keras
import numpy as np
import torch
import torchvision

import resnet_keras as rk
from benchmarks import photos
from benchmarks.timing import race, report
from benchmarks.torchvision_detector import TorchvisionDetector
from resnet_keras.training.strategy import training_precision
from resnet_keras.utils import hardware

ON_GPU = bool(hardware.gpus())
PRECISION = training_precision(None)
LARGE_BATCH, FILES, ROUNDS = (256, 20_000, 7) if ON_GPU else (4, 20, 1)
SIZE, BATCH_SIZE, STEPS_IN_AN_EPOCH, STEPS = (640, 16, 120, 20) if ON_GPU else (96, 2, 2, 2)  # the detector's


def pytorch_resnet50(batch):
    """PyTorch at its best without torch.compile: BN fused, channels last, pinned uint8 in, and one CUDA graph."""
    from torch.fx.experimental.optimization import fuse

    device, dtype = "cuda" if ON_GPU else "cpu", getattr(torch, PRECISION)
    torch.backends.cudnn.benchmark = True
    model = fuse(torchvision.models.resnet50().eval()).to(device, dtype, memory_format=torch.channels_last)
    on_host = torch.empty(batch.shape, dtype=torch.uint8, pin_memory=ON_GPU)
    on_device = on_host.to(device)

    @torch.no_grad()
    def forward():
        return model((on_device.permute(0, 3, 1, 2).to(dtype) - 114) / 58).float().softmax(1)

    compute = CudaGraph(forward) if ON_GPU else forward

    def run():
        on_device.copy_(on_host.copy_(torch.from_numpy(batch)), non_blocking=True)
        return compute().cpu().numpy()

    return run


class CudaGraph:
    """Called, it replays the kernels that a function ran, and gives that function's output."""

    def __init__(self, function):
        self.function = function  # The kernels read its weights by their address, so those must not be freed.
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):  # PyTorch wants the runs before a capture on their own stream.
            function(), function(), function()
        torch.cuda.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.output = function()

    def __call__(self):
        self.graph.replay()
        return self.output


def networks():
    keras.config.set_dtype_policy("float32" if PRECISION == "float32" else f"mixed_{PRECISION}")
    theirs = keras.applications.ResNet50(weights=None)
    keras.config.set_dtype_policy("float32")
    ours = rk.Predictor(rk.ResNet50(None), PRECISION)
    for count in (LARGE_BATCH, 1):
        batch = np.random.default_rng(0).integers(0, 256, (count, 224, 224, 3), np.uint8)
        contestants = {
            "PyTorch": pytorch_resnet50(batch),
            "keras.applications": partial(theirs.predict_on_batch, batch.astype("float32")),
            "**Predictor**": partial(ours, batch),
        }
        times = race(contestants, ROUNDS)
        for rival in ("PyTorch", "keras.applications"):
            report(f"ResNet-50 in {PRECISION}, a batch of {count}, against {rival}", times, [rival])


def classification(folder, given):
    model, paths = rk.ResNet50(None), photos.repeated(photos.to_classify(folder, given), FILES)
    print(f"\nclassify on {FILES} JPEG files and {hardware.cores()} cores\n\n| | files per second |\n|---|---|")
    for label in ("with compilation", "again"):
        start = time.perf_counter()
        rk.classify(model, paths, precision=PRECISION)
        print(f"| {label} | {FILES / (time.perf_counter() - start):.0f} |", flush=True)


def detector(folder):
    data = photos.annotated(folder, STEPS_IN_AN_EPOCH * BATCH_SIZE, (SIZE, SIZE))
    theirs = TorchvisionDetector(data, SIZE, BATCH_SIZE, PRECISION, workers=min(hardware.cores(), 8) if ON_GPU else 0)

    # The rates are those that `train` prints when it validates. The first two epochs compile and write a checkpoint.
    validation = rk.detection.Annotations([data[0]])
    with contextlib.redirect_stderr(io.StringIO()) as log:
        options = {"batch_size": BATCH_SIZE, "size": SIZE, "learning_rate": 1e-5, "epochs": ROUNDS + 2}
        ours = rk.detection.train(data, f"{folder}/run", validation, weights=None, **options)
    rates = np.array(re.findall(r"epoch \d+: ([\d.]+) images/s", log.getvalue())[2:], float)
    times = race({"torchvision": theirs.train}, ROUNDS, 1) | {"**train**": BATCH_SIZE / rates}
    report(f"Training the detector at {SIZE}, batch {BATCH_SIZE}, per image", times, ["torchvision"], BATCH_SIZE)

    paths = [image.path for image in data][: STEPS * BATCH_SIZE]
    contestants = {
        "torchvision": lambda: [theirs.detect() for _ in range(STEPS)],
        "**detect**": partial(ours.detect, paths, precision=PRECISION),
    }
    report("From files to boxes, per image", race(contestants, min(ROUNDS, 3)), ["torchvision"], len(paths))


def main(options):
    if not ON_GPU:
        print("There is no GPU, so this is a rehearsal on small jobs, whose figures mean nothing.")
    elif not torch.cuda.is_available():
        raise SystemExit("PyTorch does not see the GPU, so there is nothing to compare with: install its CUDA build")
    networks()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        classification(first, options.photos)
        detector(second)
