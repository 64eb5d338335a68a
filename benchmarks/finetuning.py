"""python -m benchmarks.finetuning VOC_FOLDER: classify the objects cropped from trainval, and score on test.

The rival follows the Keras guide to transfer learning, on the same network and weights: 150x150 images, batch 64,
flips and rotations, dropout 0.2, two epochs of the head under Adam, then one of everything at 1e-5.
"""

import sys
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
from PIL import Image

import resnet_keras as rk
from resnet_keras import detection
from resnet_keras.utils import hardware


def crop(data, folder):
    for image in data:
        with Image.open(image.path) as picture:
            for index, (box, label) in enumerate(zip(image.boxes, image.labels, strict=True)):
                (folder / label).mkdir(parents=True, exist_ok=True)
                picture.crop(box.tolist()).save(folder / label / f"{image.path.stem}_{index}.png")


def guide(folder):
    read = keras.utils.image_dataset_from_directory
    train, test = (
        read(folder / s, image_size=(150, 150), batch_size=64, shuffle=s == "train", verbose=False) for s in SPLITS
    )
    start, classes = time.perf_counter(), len(train.class_names)
    augment = keras.Sequential([keras.layers.RandomFlip("horizontal"), keras.layers.RandomRotation(0.1)])
    train = train.map(lambda x, y: (augment(x, training=True), y)).prefetch(2)
    base = rk.resnet(pooling="avg", trainable=False)  # its BN stays in inference mode, as the guide asks
    model = keras.Sequential([base, keras.layers.Dropout(0.2), keras.layers.Dense(classes, "softmax")])
    for rate, epochs in ((1e-3, 2), (1e-5, 1)):
        model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"])
        model.fit(train, epochs=epochs, verbose=0, shuffle=False)
        rk.set_trainable(model, True)
    return time.perf_counter() - start, model.evaluate(test, verbose=0)[1]


def ours(folder, precision):
    start = time.perf_counter()
    model = rk.finetune(folder / "train", folder / precision, precision=precision)
    seconds, paths = time.perf_counter() - start, rk.list_images(folder / "test")
    found = rk.classify(model, paths, top=1)
    return seconds, np.mean([best[0].label == path.parent.name for best, path in zip(found, paths, strict=True)])


SPLITS = {"train": "trainval", "test": "test"}
with tempfile.TemporaryDirectory() as scratch:
    for name, split in SPLITS.items():
        crop(detection.read_annotations(sys.argv[1], split), Path(scratch, name))
    precisions = ["float32", *["bfloat16"] * hardware.has_hardware_for("bfloat16")]
    results = {"the Keras guide's recipe": guide(Path(scratch))}
    results |= {f"**finetune, {precision}**": ours(Path(scratch), precision) for precision in precisions}
print(f"{hardware.describe()}\n\n| | s | test accuracy |\n|---|---|---|")
for name, (seconds, accuracy) in results.items():
    print(f"| {name} | {seconds:.0f} | {accuracy:.4f} |")
