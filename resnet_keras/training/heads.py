"""The first phase of fine-tuning: a new head on the features of a frozen backbone."""

import math

import keras
import numpy as np
from tqdm import tqdm

from resnet_keras.inference import each_embedding
from resnet_keras.training.batches import Batches, Draw
from resnet_keras.training.best import in_short
from resnet_keras.training.driver import fit
from resnet_keras.training.folders import ClassFolders
from resnet_keras.training.history import VALIDATION
from resnet_keras.training.objective import SCORE_NAMES, training_figures, validation_scores
from resnet_keras.training.run import Run
from resnet_keras.training.schedule import Schedule
from resnet_keras.training.steps import Task
from resnet_keras.utils.images import Source, all_or_error

_HEAD_STEPS = 400


def train_head(
    run: Run, model: keras.Model, data: ClassFolders, precision: str, seed: int, xla: bool
) -> tuple[float, float] | None:
    """The backbone is frozen and the images are not augmented, so their features are computed once.

    Returns the scores on the validation images, if there are any.
    """
    examples, count = data.train + data.validation, len(data.train)
    if run.has("features"):
        (features,) = run.stored("features", [(len(examples), model.layers[-1].input.shape[-1])])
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

    def load(draws: list[Draw], part: slice) -> tuple[np.ndarray, np.ndarray]:
        indices = [index for index, _ in draws[part]]
        return features[indices], labels[indices]

    batches = Batches(count, run.devices.count * math.ceil(128 / run.devices.count), load, seed)
    epochs = max(math.ceil(_HEAD_STEPS / batches.per_epoch), 5)
    with run.devices.scope():
        dense = keras.layers.Dense(len(data.classes), "softmax", kernel_initializer="zeros")
        head = keras.Sequential([keras.Input(features.shape[1:]), dense])
        task = Task(head, training_figures(head, data), xla, weight_decay=0.1)
    fit(run, "head", task, batches, Schedule(1e-3, epochs * batches.per_epoch), None, None)

    kernel, bias = dense.get_weights()
    # The model's own top reads the features as they are, so the standardising is folded into its weights.
    model.layers[-1].set_weights([kernel / scale, bias - mean @ kernel / scale])
    found = (features @ kernel + bias).argmax(axis=1)
    figures, scores = {"accuracy": float(np.mean(found[:count] == labels[:count]))}, None
    if data.validation:
        scores = validation_scores(found[count:], labels[count:])
        named = dict(zip(SCORE_NAMES, scores, strict=True))
        run.say(f"head: validation {in_short(named)}")
        figures |= {VALIDATION + name: score for name, score in named.items()}
    run.history.add("head", 0, figures)
    return scores
