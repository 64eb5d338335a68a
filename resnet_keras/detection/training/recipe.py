"""Training a detector: what is left open is settled, and then the phases run."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import keras

from resnet_keras.detection.data.dataset import AnnotatedImage, Annotations
from resnet_keras.detection.evaluation import check_can_evaluate
from resnet_keras.detection.fitting import coverage, fit_to, room_for_objects
from resnet_keras.detection.loading import load
from resnet_keras.detection.model import FasterRCNN
from resnet_keras.detection.settings import backbone_weights
from resnet_keras.detection.training import feeding, pacing, validating
from resnet_keras.detection.training.augmenting import Variety
from resnet_keras.detection.training.defaults import defaults_for
from resnet_keras.detection.training.phases import Phases
from resnet_keras.graph.stages import Trainable, learning_stages
from resnet_keras.training.best import BestEpoch, in_short
from resnet_keras.training.inputs import digest, read_inputs
from resnet_keras.training.run import Run
from resnet_keras.training.schedule import Schedule, in_words
from resnet_keras.training.strategy import Devices, Strategy, training_precision
from resnet_keras.utils import hardware
from resnet_keras.utils.files import PathLike
from resnet_keras.utils.run_files import DETECTOR


def train(
    data: Annotations,
    out: PathLike,
    validation: Annotations | float | None = None,
    *,
    depth: int | None = None,
    weights: PathLike | None = "auto",
    variant: str | None = None,
    trainable: Trainable = (3, 4, 5),
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    size: int | None = None,
    mirror: bool = False,
    value_range: Sequence[float] | None = None,
    precision: str | None = None,
    seed: int = 0,
    strategy: Strategy | None = None,
    jit_compile: bool | str = "auto",
) -> FasterRCNN:
    """Train a detector, write it to `out/detector.keras`, and return it. The same call resumes a killed run.

    The folder also gets `history.csv` and `curves.png`. With more `epochs`, a finished run goes on from its result.

    Args:
        data: what `read_annotations` gives.
        out: the run's folder.
        validation: the images that tell which epoch is best, or the share of `data` to hold out for that. None: 0.1.
        depth: the backbone's: 18, 34, 50, 101 or 152. None: what the weights hold, else 50.
        weights: the backbone's: "imagenet", a preset, a path, or None for random ones. "auto": "resnet50.detr_coco",
            or "imagenet" for another depth or variant.
        variant: which library's graph the backbone has, where the weights do not tell.
        trainable: True, False, or the backbone's stages that learn.
        epochs: None for about ten minutes on a CPU, and for about 12,000 images on a GPU or on several devices.
        batch_size: over all devices. None: 8 for each GPU, and 2 for each CPU, or 4 of images or crops up to 320.
        learning_rate: Adam's peak rate for the new layers. None: 4e-4 on a CPU, and 1e-3 on a GPU. A pretrained
            backbone gets a quarter of it on a CPU, and a tenth on a GPU.
        size: the short side that images are resized to. None: see `fit_to`.
        mirror: mirror images at random. It ruins classes that differ as left does from right, so it must be asked for.
        value_range: the values of black and white in images that are not 8-bit, such as (0, 4095). The model keeps it.
        precision: None for bfloat16 where the hardware has it, else float32.
        seed: for the random start, the held-out images, the order of the others and their augmentation.
        strategy: a `tf.distribute` strategy. None: all local GPUs, or the machines in TF_CONFIG.
        jit_compile: whether XLA compiles the step. "auto": on an NVIDIA GPU, and always on JAX.
    """
    devices, xla, precision = Devices(strategy), hardware.uses_xla(jit_compile), training_precision(precision)
    if epochs is not None and epochs < 1:
        raise ValueError(f"epochs must be 1 or more, not {epochs}")
    defaults, has_stated_epochs = defaults_for(out), epochs is not None
    weights = defaults.weights if weights == "auto" else weights
    weights, epochs = backbone_weights(weights, depth, variant), epochs or defaults.epochs
    learning_rate = defaults.learning_rate if learning_rate is None else learning_rate
    is_timed = epochs is None and devices.count == 1 and not hardware.gpus()
    saves_time = is_timed or defaults.began_by_the_clock

    fitted = fit_to(data, size or defaults.size) | defaults.parts
    most_to_score = validating.quick_to_score(fitted["size"]) if saves_time else sys.maxsize
    training, held_out = _split(data, defaults.held_out if validation is None else validation, most_to_score, seed)
    if held_out:
        fitted["most_objects"] = max(fitted["most_objects"], room_for_objects(held_out))
    crop = feeding.crop_side(training, fitted["size"], saves_time)
    batch_size = batch_size or defaults.batch_size(crop or fitted["size"], devices.count)
    if epochs is None and not is_timed:
        epochs = pacing.epochs_of_a_long_run(len(training))

    inputs = read_inputs(weights, [image.path for image in (*training, *(held_out or ()))], value_range)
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
        "data": _digest_of(training, inputs.images[: len(training)]),
        "validation data": _digest_of(held_out or (), inputs.images[len(training) :]),
    }
    names_and_objects = ((image.path.name, image.boxes.tolist(), image.labels) for image in training)
    format_1 = {"weights": weights, "data": digest(names_and_objects), "validation data": None}

    with Run(out, DETECTOR, settings, devices, format_1, has_stated_epochs) as run:
        if run.finished:
            return run.open_result(load)
        keras.utils.set_random_seed(seed)
        with devices.scope():
            backbone: dict[str, Any] = {"depth": depth, "weights": weights, "variant": variant, "trainable": trainable}
            model = FasterRCNN(**fitted, **backbone, precision=precision, value_range=inputs.value_range)
        model.jit_compile = xla and devices.count == 1  # This is for validation. Keras allows it only on one device.
        if run.earlier_epochs is not None:
            model.set_weights(run.open_result(load).get_weights())
            epochs, seed = (epochs or 0) - run.earlier_epochs, seed + run.earlier_epochs
        run.say(data)
        _describe(run, model, training, held_out, crop, is_timed)

        variety = Variety(mirror, strong=pacing.gains_from_strong_variety(len(training), epochs, model.size))
        batches = feeding.training_batches(
            training, model.classes, model.size, batch_size, seed, variety, inputs.value_range, saves_time
        )
        if epochs:
            schedules = pacing.Schedules(None, Schedule(learning_rate, epochs * batches.per_epoch))
        else:
            replays, backbone_learns = weights is not None and not xla, bool(settings["trainable"])
            schedules = pacing.by_the_clock(len(training), batch_size, learning_rate, replays, backbone_learns)

        backbone_share = 1.0 if weights is None else defaults.backbone_share
        _learn(
            Phases(run, model, batches, backbone_share, defaults.beta_2, precision, xla), schedules, training, held_out
        )
        model = model.copy()
        run.finish(model)
    return model


def _learn(phases: Phases, schedules: pacing.Schedules, training: Annotations, held_out: Annotations | None) -> None:
    """Run the phases, and keep the best epoch. Without held-out images, the last is scored on some training ones."""
    run, model = phases.run, phases.model
    scored = held_out or validating.at_most(training, validating.quick_to_score(model.size))
    score = validating.scorer(model, scored, phases.precision, phases.batches.size // run.devices.count)
    if not held_out:
        phases.train(schedules, None)
        scores = dict(zip(validating.SCORE_NAMES, score(), strict=True))
        run.say(f"On images that it trained on, which flatters it: {in_short(scores)}")
        return
    best = BestEpoch(run, model, validating.SCORE_NAMES, score)
    phases.train(schedules, best)
    best.restore(len(held_out))


def _split(
    data: Annotations, validation: Annotations | float, most: int, seed: int
) -> tuple[Annotations, Annotations | None]:
    """The images to train on, and up to `most` to validate on."""
    if not isinstance(validation, Annotations):
        return validating.hold_out(data, validation, most, seed)
    check_can_evaluate(data.classes, validation)
    return data, validating.at_most(validation, most)


def _digest_of(data: Iterable[AnnotatedImage], file_digests: Sequence[str]) -> str:
    objects = ((image.boxes.tolist(), image.labels, image.difficult.tolist()) for image in data)
    return digest(zip(file_digests, objects, strict=True))


def _describe(
    run: Run, model: FasterRCNN, training: Annotations, held_out: Annotations | None, crop: int | None, is_timed: bool
) -> None:
    validated = f"validating on {len(held_out)} others" if held_out else "none is held out to validate on"
    run.say(f"Training on {len(training)} images, and {validated}")
    crops = f", in crops of {crop}x{crop}" if crop else ""
    run.say(f"Short side {model.size}{crops}, with room for {model.settings.most_objects} objects in an image")
    run.say("Anchors " + ", ".join(f"{width:g}x{height:g}" for width, height in model.anchors))
    run.say("Anchor coverage: " + ", ".join(f"{name} {share:.0%}" for name, share in coverage(model, training).items()))
    if is_timed:
        duration = in_words(pacing.SECONDS_ON_A_CPU)
        run.say(f"This takes {duration}: less for few images, and more if one pass over them needs more")
        run.say("For a longer run, or one that takes the same steps each time, set the number of epochs")
