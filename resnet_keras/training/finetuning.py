"""Training a classifier on a folder per class: a new head first, then the chosen stages."""

import math
from dataclasses import asdict, replace
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image, ImageEnhance
from tqdm import tqdm

from resnet_keras.fast import optimize
from resnet_keras.files import PathLike
from resnet_keras.images import Source, all_or_error, decode, input_shape, prepare, upright_size
from resnet_keras.inference import classify, each_embedding
from resnet_keras.layers import Card, Preprocessing
from resnet_keras.models import resnet
from resnet_keras.parallel import read_ahead
from resnet_keras.staging import Trainable, learning_stages
from resnet_keras.survey import Survey
from resnet_keras.training.batches import Batches
from resnet_keras.training.devices import default_strategy, training_precision
from resnet_keras.training.driver import fit, warm_cosine
from resnet_keras.training.folders import ClassFolders, Examples, read_class_folders
from resnet_keras.training.run import Run, digest
from resnet_keras.variants import Pixels

_HEAD_STEPS = 400
_LABELS = tf.TensorSpec((None,), tf.int32)


def finetune(
    folder: PathLike,
    out: PathLike,
    *,
    depth: int | None = None,
    weights: PathLike | None = "imagenet",
    variant: str | None = None,
    trainable: Trainable = (5,),
    norm: str = "fixed",
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float = 1e-4,
    size: int | None = None,
    validation: float = 0.1,
    augment: bool = True,
    precision: str | None = None,
    seed: int = 0,
    strategy: tf.distribute.Strategy | None = None,
) -> keras.Model:
    """Train a classifier, write it to `out/classifier.keras`, and return it. The same call resumes a killed run.

    Args:
        folder: holds a folder of images for each class, or `train` and `val` folders that do.
        depth, weights, variant, norm: as for `resnet`.
        trainable: the stages that learn after the head has. False trains the head alone.
        epochs: for those stages. None: enough to see 2,000 images, but at most 10.
        batch_size: over all devices. None: 16 for each.
        size: the side that images are resized to. None: the weights' own, or less if the images are small.
        validation: the share of each class that is held out.
        augment: crop, mirror and brighten at random while the stages learn.
        precision: None for bfloat16 where the hardware has it, else float32.
        strategy: None for all local GPUs, or the machines in TF_CONFIG.
    """
    strategy = strategy or default_strategy()
    data, stages = read_class_folders(folder, validation, seed), sorted(learning_stages(trainable))
    paths: list[Source] = [path for path, _ in data.train + data.validation]
    sizes: list[tuple[int, int]] = all_or_error(paths, read_ahead(upright_size, paths, 64))
    epochs = min(math.ceil(2000 / len(data.train)), 10) if epochs is None else epochs
    batch_size, precision = batch_size or 16 * strategy.num_replicas_in_sync, training_precision(precision)
    network = {"depth": depth, "weights": weights, "variant": variant, "norm": norm, "trainable": stages}
    recipe = {"epochs": epochs, "batch size": batch_size, "learning rate": learning_rate, "size": size}
    contents = digest((path.parent.name, path.name, path.stat().st_size) for path, _ in data.train)
    settings = network | recipe | {"augment": augment, "seed": seed, "data": contents}

    with Run(out, "classifier.keras", settings, strategy) as run:
        if run.finished:
            return keras.saving.load_model(run.result)
        run.say(f"{len(data.train)} images of {len(data.classes)} classes, and {len(data.validation)} to validate on")
        keras.utils.set_random_seed(seed)
        with strategy.scope():
            model = resnet(depth, weights, variant, classes=data.classes, trainable=stages, norm=norm)
        pixels = _set_size(model, size, float(np.median(np.min(sizes, axis=1))))
        if not run.has("stages"):
            _train_head(run, model, data, precision, seed)
        if stages and epochs:
            batches = _image_batches(data.train, model, pixels, batch_size, augment, seed)
            with strategy.scope():
                fast = optimize(model, precision)
                _compile(fast, warm_cosine(learning_rate, epochs * batches.per_epoch))
            fit(run, "stages", fast, batches, epochs, lambda: _validation(model, data.validation, precision))
        run.finish(model)
    return model


def _set_size(model: keras.Model, size: int | None, typical_side: float) -> Pixels:
    """Enlarging small images to 224 costs time and adds no detail."""
    survey = Survey(model)
    pixels = survey.first(Preprocessing).pixels
    pixels = replace(pixels, size=size or min(max(32 * math.ceil(typical_side / 32), 128), pixels.size))
    for kind in (Preprocessing, Card):
        survey.first(kind).adopt({"pixels": asdict(pixels)})
    return pixels


def _compile(model: keras.Model, learning_rate: object, weight_decay: float | None = None) -> None:
    optimizer = keras.optimizers.Adam(learning_rate, weight_decay=weight_decay)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])


def _train_head(run: Run, model: keras.Model, data: ClassFolders, precision: str, seed: int) -> None:
    """The backbone is frozen and the images are not augmented, so their features are computed once."""
    examples, count = data.train + data.validation, len(data.train)
    if run.has("features"):
        (features,) = run.stored("features")
    else:
        paths: list[Source] = [path for path, _ in examples]
        rows = each_embedding(model, paths, precision)
        bar = tqdm(rows, "features", len(paths), unit="image", disable=None if run.chief else True)
        features = np.stack(all_or_error(paths, bar))
        run.store("features", [features])
    labels = np.array([label for _, label in examples], np.int32)
    # Weights differ a hundredfold in the scale of their features; one learning rate serves them once standardised.
    mean, scale = features[:count].mean(axis=0), features[:count].std() + 1e-6
    features = (features - mean) / scale

    def load(draws: list[tuple[int, int]], part: slice) -> tuple[np.ndarray, np.ndarray]:
        indices = [index for index, _ in draws[part]]
        return features[indices], labels[indices]

    replicas = run.strategy.num_replicas_in_sync
    spec = (tf.TensorSpec((None, features.shape[1])), _LABELS)
    batches = Batches(count, replicas * math.ceil(128 / replicas), load, spec, seed)
    epochs = max(math.ceil(_HEAD_STEPS / batches.per_epoch), 5)
    with run.strategy.scope():
        dense = keras.layers.Dense(len(data.classes), "softmax", kernel_initializer="zeros")
        head = keras.Sequential([keras.Input(features.shape[1:]), dense])
        _compile(head, warm_cosine(1e-3, epochs * batches.per_epoch), weight_decay=0.1)
    fit(run, "head", head, batches, epochs)

    kernel, bias = dense.get_weights()
    model.layers[-1].set_weights([kernel / scale, bias - mean @ kernel / scale])
    if data.validation:
        hits = (features[count:] @ kernel + bias).argmax(axis=1) == labels[count:]
        run.say(f"head: validation accuracy {hits.mean():.3f}")


def _image_batches(
    examples: Examples, model: keras.Model, pixels: Pixels, size: int, augment: bool, seed: int
) -> Batches:
    shape = input_shape(model.input.shape, pixels)

    def image(path: Path, seed: int) -> np.ndarray:
        source = _augmented(path, pixels, np.random.default_rng(seed)) if augment else path
        return prepare(source, pixels, shape)

    def load(draws: list[tuple[int, int]], part: slice) -> tuple[np.ndarray, np.ndarray]:
        images = [image(examples[index][0], seed) for index, seed in draws[part]]
        return np.stack(images), np.array([examples[index][1] for index, _ in draws[part]], np.int32)

    return Batches(len(examples), size, load, (tf.TensorSpec((None, *shape), tf.uint8), _LABELS), seed)


def _augmented(path: Path, pixels: Pixels, random: np.random.Generator) -> Image.Image:
    image = decode(path, at_least=2 * pixels.size)
    side = math.ceil(min(image.size) * random.uniform(0.75, 1))
    left, top = (int(random.integers(length - side + 1)) for length in image.size)
    image = image.crop((left, top, left + side, top + side))
    if random.random() < 0.5:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return ImageEnhance.Brightness(image).enhance(random.uniform(0.9, 1.1))


def _validation(model: keras.Model, examples: Examples, precision: str) -> str:
    if not examples:
        return "no validation images"
    predictions = classify(model, [path for path, _ in examples], 1, precision)
    hits = [best[0].index == label for best, (_, label) in zip(predictions, examples, strict=True)]
    return f"validation accuracy {np.mean(hits):.3f}"
