"""Fitting a detector's settings to the data, and training it."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from resnet_keras.detection import anchors, canvas, feeding
from resnet_keras.detection.data.dataset import Annotations
from resnet_keras.detection.evaluation import check_can_evaluate, evaluate
from resnet_keras.detection.loading import RESULT, load
from resnet_keras.detection.model import FasterRCNN
from resnet_keras.graph.stages import Trainable, learning_stages
from resnet_keras.training.driver import adam, fit, warm_cosine
from resnet_keras.training.inputs import digest, read_inputs
from resnet_keras.training.run import Run
from resnet_keras.training.steps import Task
from resnet_keras.training.strategy import Devices, Strategy, training_precision
from resnet_keras.utils.files import PathLike
from resnet_keras.utils.hardware import uses_xla


def _resized_boxes(data: Annotations, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that count, as the network sees them, and their classes' indices."""
    scaled = [image.boxes * canvas.box_scale(image.size, canvas.resized(image.size, size)) for image in data]
    counted = ~np.concatenate([image.difficult for image in data])
    if not counted.any():
        raise ValueError("the data has no boxes to train on")
    labels = np.searchsorted(data.classes, [label for image in data for label in image.labels])
    return np.concatenate(scaled)[counted], labels[counted]


def fit_to(data: Annotations, size: int | None = None) -> dict[str, Any]:
    """The classes, image size and anchors for this data: `FasterRCNN(**fit_to(data))`.

    The size is the images' own, from 256 to 600, and up to 800 where a tenth of the objects would be under 20 pixels.

    Args:
        data: what `read_annotations` gives.
        size: the short side that images are resized to, if it is not to be fitted.
    """
    if size is None:
        size = int(np.clip(np.median([min(image.size) for image in data]), 256, 600))
        boxes, _ = _resized_boxes(data, size)
        small = np.quantile(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1)), 0.1)
        size = 32 * round(min(size * max(20 / small, 1), 800) / 32)
    return {"classes": data.classes, "size": size, "anchors": anchors.fit_shapes(*_resized_boxes(data, size))}


def coverage(model: FasterRCNN, data: Annotations) -> dict[str, float]:
    """For each class, the share of its boxes that some anchor overlaps with an IoU of 0.5 or more.

    Args:
        model: the detector whose anchors and image size count.
        data: what `read_annotations` gives.
    """
    boxes, labels = _resized_boxes(data, model.size)
    covered = anchors.best_iou(model.anchors, boxes) >= 0.5
    return {data.classes[index]: float(covered[labels == index].mean()) for index in np.unique(labels)}


def train(
    data: Annotations,
    out: PathLike,
    validation: Annotations | None = None,
    *,
    depth: int | None = None,
    weights: PathLike | None = "imagenet",
    variant: str | None = None,
    trainable: Trainable = (3, 4, 5),
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float = 2e-4,
    size: int | None = None,
    mirror: bool = False,
    value_range: Sequence[float] | None = None,
    precision: str | None = None,
    seed: int = 0,
    strategy: Strategy | None = None,
    jit_compile: bool | str = "auto",
) -> FasterRCNN:
    """Train a detector, write it to `out/detector.keras`, and return it. The same call resumes a killed run.

    Args:
        data: what `read_annotations` gives.
        out: the run's folder.
        validation: scored after each epoch.
        depth: the backbone's: 18, 34, 50, 101 or 152. None: what the weights hold, else 50.
        weights: the backbone's: "imagenet", a preset, a path, or None for random ones.
        variant: which library's graph the backbone has, where the weights do not tell.
        trainable: True, False, or the backbone's stages that learn.
        epochs: None for 6, or as many more as it takes to see 1,200 images.
        batch_size: over all devices. None: 2 for each.
        learning_rate: Adam's peak rate.
        size: the short side that images are resized to. None: see `fit_to`.
        mirror: mirror images at random. It ruins classes that differ as left does from right, so it must be asked for.
        value_range: the values of black and white in images that are not 8-bit, such as (0, 4095). The model keeps it.
        precision: None for bfloat16 where the hardware has it, else float32.
        seed: for the random start, the order of the images and their zoom.
        strategy: a `tf.distribute` strategy. None: all local GPUs, or the machines in TF_CONFIG.
        jit_compile: whether XLA compiles the step. "auto": on an NVIDIA GPU, and always on JAX.
    """
    devices, xla = Devices(strategy), uses_xla(jit_compile)
    fitted, precision = fit_to(data, size), training_precision(precision)
    if validation:
        check_can_evaluate(data.classes, validation)
    epochs = max(6, math.ceil(1200 / len(data))) if epochs is None else epochs
    if epochs < 1:
        raise ValueError(f"epochs must be 1 or more, not {epochs}")
    batch_size = batch_size or 2 * devices.count
    inputs = read_inputs(weights, [image.path for image in (*data, *(validation or ()))], value_range)
    objects = [(image.boxes.tolist(), image.labels, image.difficult.tolist()) for image in data]
    settings = {
        "depth": depth,
        "weights": inputs.weights,
        "variant": variant,
        "trainable": sorted(learning_stages(trainable)),
        "epochs": epochs,
        "batch size": batch_size,
        "learning rate": learning_rate,
        "size": fitted["size"],
        "mirror": mirror,
        "value range": inputs.value_range,
        "seed": seed,
        "data": digest(zip(inputs.images[: len(data)], objects, strict=True)),
    }
    format_1 = {"weights": weights, "data": digest((i.path.name, i.boxes.tolist(), i.labels) for i in data)}

    with Run(out, RESULT, settings, devices, format_1) as run:
        if run.finished:
            return run.open_result(load)
        batches = feeding.training_batches(
            data, data.classes, fitted["size"], batch_size, seed, mirror, inputs.value_range
        )
        keras.utils.set_random_seed(seed)
        with devices.scope():
            model = FasterRCNN(
                **fitted,
                depth=depth,
                weights=weights,
                variant=variant,
                trainable=trainable,
                precision=precision,
                value_range=inputs.value_range,
            )
            optimizer = adam(warm_cosine(learning_rate, epochs * batches.per_epoch), precision)
        model.jit_compile = xla and devices.count == 1  # This is for validation. Keras allows it only on one device.
        run.say(data)
        run.say(f"Short side {model.size}, anchors " + ", ".join(f"{w:g}x{h:g}" for w, h in model.anchors))
        run.say("Anchor coverage: " + ", ".join(f"{name} {share:.0%}" for name, share in coverage(model, data).items()))

        def validate() -> str:
            if not validation:
                return "no validation data"
            # With training's batch size, it needs less memory than a step does.
            scores = evaluate(model, validation, precision, batch_size=batch_size // devices.count)
            return f"validation mAP50 {scores.ap50:.3f}, mAP {scores.ap:.3f}"

        task = Task(model, optimizer, lambda inputs, truth: model.losses_of(inputs, truth, model(inputs)), xla)
        fit(run, "detector", task, batches, epochs, validate)
        model = model.copy()
        run.finish(model)
    return model
