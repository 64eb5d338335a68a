"""Each public call and command, on a small and a large input. Calls are timed once, so compiling counts."""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import keras
import numpy as np

import resnet_keras as rk
from benchmarks import photos
from resnet_keras import applications, detection

PHOTO = rk.SAMPLE_PHOTO


def seconds(call):
    start = time.perf_counter()
    with contextlib.redirect_stderr(io.StringIO()):
        call()
    return time.perf_counter() - start


def command(*arguments):
    words = [sys.executable, "-m", "resnet_keras_cli", *map(str, arguments)]
    return lambda: subprocess.run(words, capture_output=True, check=True)


def class_folders(folder, count):
    """The photos, dealt out to three classes, and the same as a CSV file."""
    folder.mkdir()
    lines = ["path,label"]
    for index, photo in enumerate(photos.repeated(photos.to_classify(folder.parent / "photos"), count)):
        (folder / str(index % 3)).mkdir(exist_ok=True)
        (folder / str(index % 3) / f"{index}.jpg").write_bytes(photo.read_bytes())
        lines.append(f"{index},{index % 3}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


def jobs(folder, depth, count):
    """Each job's name and function, in an order in which later ones find the files of earlier ones."""
    for name in ("photos", "boxes"):
        (folder / name).mkdir()
    data, boxes = class_folders(folder / "data", count), photos.annotated(folder / "boxes", count // 3, (320, 240))
    model, h5, run, finder = rk.resnet(depth), folder / "m.h5", folder / "run", folder / "finder"
    kept = {}
    yield "`rk.resnet`", lambda: rk.resnet(depth)
    yield "`applications.ResNet*`", lambda: getattr(applications, f"ResNet{depth}")(weights=f"resnet{depth}.a1_in1k")
    yield "`save_weights`", lambda: rk.save_weights(model, h5)
    yield "`load_weights`", lambda: rk.load_weights(model, h5)
    yield (
        "`stages`, `set_trainable` and `split`",
        lambda: [rk.stages(model), rk.set_trainable(model, 5), rk.split(model)],
    )
    yield "`optimize`", lambda: rk.optimize(model)
    yield "`Predictor`, to its first result", lambda: rk.Predictor(model)(np.zeros((1, 224, 224, 3), "uint8"))
    yield "`classify`", lambda: rk.classify(model, data)
    yield "`embed`", lambda: rk.embed(model, data)
    yield "`activation_map`", lambda: rk.activation_map(model, PHOTO)
    yield "`plots.activation_map`, drawn", lambda: rk.plots.activation_map(model, PHOTO)._repr_png_()
    yield "`export` to ONNX", lambda: rk.export(model, folder / "m.onnx")
    yield "`finetune` from a CSV file, one epoch", lambda: rk.finetune(data / "labels.csv", run, depth=depth, epochs=1)
    yield "`evaluate`", lambda: kept.update(scores=rk.evaluate(run, data))
    yield "its pictures in a notebook", lambda: kept["scores"]._repr_html_()
    yield "`read_annotations`", lambda: detection.read_annotations(folder / "boxes" / "boxes.txt")
    yield "`detection.train`, one epoch", lambda: detection.train(boxes, finder, depth=depth, epochs=1)
    yield "`detection.evaluate`", lambda: kept.update(scores=detection.evaluate(finder, boxes))
    yield "its worst images in a notebook", lambda: kept["scores"]._repr_html_()
    yield "`resnet-keras inspect`", command("inspect", run)
    yield "`resnet-keras convert`", command("convert", run, folder / "run.h5")
    yield "`resnet-keras classify`", command("classify", data, "--weights", run)
    yield "`resnet-keras evaluate`", command("evaluate", run, data)
    yield "`resnet-keras detect`", command("detect", finder, folder / "boxes")


def main(options):
    columns = []
    for depth, count in ((18, 12), (50, 300)):
        with tempfile.TemporaryDirectory() as folder:
            columns.append({name: seconds(job) for name, job in jobs(Path(folder), depth, count)})
        keras.backend.clear_session()
    print("\n| seconds | ResNet-18, 12 photos | ResNet-50, 300 photos |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]:.2f} | {columns[1][name]:.2f} |")
