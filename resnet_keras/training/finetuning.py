"""Training a classifier on labelled images: a new head first, then the chosen stages."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import keras
import numpy as np

from resnet_keras.fast.programs import Program, padded
from resnet_keras.fast.rewrite import rewrite
from resnet_keras.fast.streaming import stream
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.graph.stages import Trainable, learning_stages
from resnet_keras.inference import preprocessing_of
from resnet_keras.models import resnet
from resnet_keras.network.facts import Facts
from resnet_keras.training.batches import Batches
from resnet_keras.training.best import BestEpoch
from resnet_keras.training.crops import image_batches
from resnet_keras.training.driver import fit
from resnet_keras.training.folders import ClassFolders, Examples, read_class_folders
from resnet_keras.training.heads import train_head
from resnet_keras.training.inputs import digest, read_inputs
from resnet_keras.training.objective import SCORE_NAMES, training_figures, validation_scores
from resnet_keras.training.run import Run, read_record
from resnet_keras.training.schedule import Schedule
from resnet_keras.training.steps import Task
from resnet_keras.training.strategy import Devices, Strategy, training_precision
from resnet_keras.utils.bit_depth import Range
from resnet_keras.utils.files import PathLike
from resnet_keras.utils.hardware import uses_xla
from resnet_keras.utils.images import all_or_error, upright_size
from resnet_keras.utils.pixels import Pixels, StatedPixels
from resnet_keras.utils.read_ahead import read_ahead
from resnet_keras.utils.resizing import input_shape, prepare
from resnet_keras.utils.run_files import CLASSIFIER
from resnet_keras.utils.tables import abridged, printable


def finetune(
    folder: PathLike,
    out: PathLike,
    *,
    depth: int | None = None,
    weights: PathLike | None = "imagenet",
    variant: str | None = None,
    pixels: StatedPixels | None = None,
    part: str | None = None,
    trainable: Trainable = (5,),
    norm: str = "fixed",
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float = 1e-4,
    size: int | None = None,
    validation: float = 0.1,
    augment: bool = True,
    mirror: bool = False,
    value_range: Sequence[float] | None = None,
    precision: str | None = None,
    seed: int = 0,
    strategy: Strategy | None = None,
    jit_compile: bool | str = "auto",
) -> keras.Model:
    """Train a classifier, write it to `out/classifier.keras`, and return it. The same call resumes a killed run.

    The folder also gets `history.csv` and `curves.png`. With more `epochs`, a finished run goes on from its result.

    Args:
        folder: holds a folder of images for each class, or `train` and `val` folders that do. Or a CSV file of
            paths and labels.
        out: the run's folder.
        depth: 18, 34, 50, 101 or 152. None: what the weights hold, else 50.
        weights: "imagenet", a preset, a path, another run's folder, or None for random ones.
        variant: which library's graph, where the weights do not tell.
        pixels: what the weights were trained on, where their file does not record it. See `resnet`.
        part: which network of several in one PyTorch file.
        norm: "fixed", or "batch" to let the statistics move, which needs large batches.
        trainable: the stages that learn once the head is trained. False trains the head alone.
        epochs: for those stages. None: enough to see 2,000 images, but at most 10.
        batch_size: over all devices. None: 16 for each.
        learning_rate: Adam's peak rate for those stages.
        size: the side that images are resized to. None: the weights' own, or less if the images are small.
        validation: the share of each class that is held out.
        augment: crop and brighten at random while the stages learn.
        mirror: also mirror at random. It ruins classes that differ as left does from right, so it must be asked for.
        value_range: the values of black and white in images that are not 8-bit, such as (0, 4095). The model keeps it.
        precision: None for bfloat16 where the hardware has it, else float32.
        seed: for the held-out share, the order of the images and their augmentation.
        strategy: a `tf.distribute` strategy. None: all local GPUs, or the machines in TF_CONFIG.
        jit_compile: whether XLA compiles the step. "auto": on an NVIDIA GPU, and always on JAX.
    """
    devices, xla = Devices(strategy), uses_xla(jit_compile)
    data, stages = read_class_folders(folder, validation, seed), sorted(learning_stages(trainable))
    paths = [path for path, _ in data.train + data.validation]
    sizes: list[tuple[int, int]] = all_or_error(paths, read_ahead(upright_size, paths, 64))
    has_stated_epochs = epochs is not None
    epochs = min(math.ceil(2000 / len(data.train)), 10) if epochs is None else epochs
    if not stages and (record := read_record(out)):
        epochs = record[1].get("epochs", epochs)  # They count only for stages, so here they make no other run.
    batch_size, precision = batch_size or 16 * devices.count, training_precision(precision)
    inputs = read_inputs(weights, paths, value_range, part)
    labels = [data.classes[label] for _, label in data.train + data.validation]
    settings = {
        "depth": depth,
        "weights": inputs.weights,
        "variant": variant,
        "pixels": pixels,
        "part": part,
        "norm": norm,
        "trainable": stages,
        "epochs": epochs,
        "batch size": batch_size,
        "learning rate": learning_rate,
        "size": size,
        "augment": augment,
        "mirror": mirror,
        "value range": inputs.value_range,
        "seed": seed,
        "data": digest([len(data.train), *zip(inputs.images, labels, strict=True)]),
    }
    names_and_sizes = ((path.parent.name, path.name, path.stat().st_size) for path, _ in data.train)
    format_1 = {"weights": weights, "data": digest(names_and_sizes)}

    with Run(out, CLASSIFIER, settings, devices, format_1, has_stated_epochs) as run:
        if run.finished:
            return run.open_result(keras.saving.load_model)
        _describe(run, data)
        keras.utils.set_random_seed(seed)
        with devices.scope():
            features = resnet(
                depth, weights, variant, pooling="avg", trainable=stages, norm=norm, pixels=pixels, part=part
            )
            model = _with_new_top(features, len(data.classes))
        fed = _set_facts(model, data.classes, size, float(np.median(np.min(sizes, axis=1))), inputs.value_range)
        head_scores = None
        if run.earlier_epochs is not None:
            model.set_weights(run.open_result(keras.saving.load_model).get_weights())
            epochs, seed = epochs - run.earlier_epochs, seed + run.earlier_epochs
        elif not run.has("stages"):
            head_scores = train_head(run, model, data, precision, seed, xla)
        if stages and epochs:
            batches = image_batches(data.train, model, fed, batch_size, augment, mirror, seed)
            schedule = Schedule(learning_rate, epochs * batches.per_epoch)
            _train_stages(run, model, data, fed, batches, schedule, head_scores, precision, xla)
        run.finish(model)
    return model


def _describe(run: Run, data: ClassFolders) -> None:
    sizes = Counter(data.classes[label] for _, label in data.train)
    run.say(f"{len(data.train)} images of {len(data.classes)} classes, and {len(data.validation)} to validate on")
    run.say(abridged([f"{printable(name)} {size}" for name, size in sizes.most_common()]))
    if data.unused:
        # A table's test images may lie among its others, so those are named themselves.
        in_use = {path.parent for path, _ in data.train}
        homes = dict.fromkeys(str(path if path.parent in in_use else path.parent) for path in data.unused)
        run.say(f"Not using {len(data.unused)} images in a test split or in no class's folder: {abridged(list(homes))}")


def _with_new_top(features: keras.Model, classes: int) -> keras.Model:
    """Whatever top the weights' file has, the one that is trained is a dense layer with a softmax."""
    top = keras.layers.Dense(classes, "softmax", dtype="float32", name=f"fc{classes}")
    return keras.Model(features.input, top(features.output), name=features.name)


def _set_facts(
    model: keras.Model, classes: list[str], size: int | None, typical_side: float, value_range: Range | None
) -> Pixels:
    """Store the classes, size and range in the model. Small images get less than 224: enlarging adds only time."""
    graph = ModelGraph(model)
    pixels = preprocessing_of(graph)
    size = size or min(max(32 * math.ceil(typical_side / 32), 128), max(pixels.sides))
    pixels = replace(pixels, size=size, value_range=value_range)
    graph.adopt(Facts(pixels=pixels, labels={model.layers[-1].name: classes}))
    return pixels


def _train_stages(
    run: Run,
    model: keras.Model,
    data: ClassFolders,
    pixels: Pixels,
    batches: Batches,
    schedule: Schedule,
    head_scores: tuple[float, float] | None,
    precision: str,
    xla: bool,
) -> None:
    """Train the stages and the head, and keep the best epoch. The weights that it starts from compete too."""
    with run.devices.scope():
        fast = rewrite(model, precision)  # Checkpoints hold the weights in the rewritten model's order.
        task = Task(fast, training_figures(fast, data), xla, precision)
    best = None
    if data.validation:
        score = _scorer(fast, data.validation, pixels, batches.size // run.devices.count, xla)
        best = BestEpoch(run, fast, SCORE_NAMES, score)
        if head_scores:
            best.offer(*head_scores)
    fit(run, "stages", task, batches, schedule, best, run.earlier_epochs or 0)
    if best:
        best.restore(len(data.validation))


def _scorer(
    model: keras.Model, examples: Examples, pixels: Pixels, batch_size: int, xla: bool
) -> Callable[[], tuple[float, float]]:
    """Scores the model as it is at each call. Unlike `classify`, it does not compile again when the weights change."""
    paths, labels = [path for path, _ in examples], np.array([label for _, label in examples])
    read = partial(prepare, pixels=pixels, shape=input_shape(model.input.shape, pixels))
    program = Program(
        lambda images: [model(images, training=False)], model.inputs, xla, model.weights, constant_kernels=False
    )

    def best_classes(images: list[np.ndarray]) -> list[int]:
        (scores,) = program(padded(np.stack(images), batch_size if xla else len(images)))
        return scores[: len(images)].argmax(axis=1).tolist()

    def score() -> tuple[float, float]:
        found = all_or_error(paths, stream(paths, read, lambda: best_classes, batch_size))
        return validation_scores(np.array(found), labels)

    return score
