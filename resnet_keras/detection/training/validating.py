"""Scoring a detector while it trains, on images that it does not train on, and keeping its best weights."""

from collections import Counter
from dataclasses import replace

import numpy as np

from resnet_keras.detection.data.dataset import Annotations
from resnet_keras.detection.detector import usual_batch_size
from resnet_keras.detection.evaluation import Scores, evaluate, has_objects
from resnet_keras.detection.model import FasterRCNN
from resnet_keras.training.run import Run

FEWEST_HELD_OUT = 5  # images
_PIXELS_TO_SCORE_QUICKLY = 100 * 512**2


def hold_out(data: Annotations, share: float, most: int, seed: int) -> tuple[Annotations, Annotations | None]:
    """The images to train on, and a share of them, up to `most`, to validate on. None if that would be too few.

    At least half of each class's images stay in training.
    """
    if not 0 <= share <= 0.5:
        raise ValueError(f"the share to validate on must be from 0 to 0.5, not {share}")
    wanted, held = min(int(share * len(data)), most), set[int]()
    spare = Counter(label for image in data for label in set(image.counted_labels))
    for index in np.random.default_rng(seed).permutation(len(data)).tolist():
        classes = set(data[index].counted_labels)
        if len(held) < wanted and all(spare[label] >= 2 for label in classes):
            held.add(index)
            spare.subtract(dict.fromkeys(classes, 2))
    validation = Annotations([data[index] for index in sorted(held)])
    if len(validation) < FEWEST_HELD_OUT or not has_objects(validation):
        return data, None
    return replace(data, images=[image for index, image in enumerate(data) if index not in held]), validation


def quick_to_score(size: int) -> int:
    """How many images a CPU scores in a small part of a run's ten minutes."""
    return int(np.clip(_PIXELS_TO_SCORE_QUICKLY // size**2, FEWEST_HELD_OUT, 200))


def at_most(data: Annotations, count: int) -> Annotations:
    """The data, or a fixed random part of it that has objects."""
    if len(data) <= count:
        return data
    order = np.random.default_rng(0).permutation(len(data))
    first_with_objects = next(place for place, index in enumerate(order) if data[index].counted_labels)
    return Annotations([data[index] for index in np.roll(order, -first_with_objects)[:count]])


def in_short(scores: Scores) -> str:
    return f"mAP50 {scores.ap50:.3f}, mAP {scores.ap:.3f}"


class Validator:
    """Each call scores the detector as it is then. The best weights are kept, in the run's folder too.

    Args:
        run: the one that is training it.
        model: the detector.
        data: the images to score it on.
        precision: that of training.
        batch_size: that of training, on one device. With no more images than that, scoring needs less memory.
    """

    def __init__(self, run: Run, model: FasterRCNN, data: Annotations, precision: str, batch_size: int) -> None:
        self._run, self._model, self._data, self._precision = run, model, data, precision
        self._batch_size = min(batch_size, usual_batch_size(model.size))
        # The first array has the mAP and the mAP50, and the others are the weights.
        self._best: list[np.ndarray] = []
        if run.has("best"):
            self._best = run.stored("best", [(2,), *(weight.shape for weight in model.weights)])

    def score(self) -> Scores:
        return evaluate(self._model, self._data, self._precision, batch_size=self._batch_size)

    def __call__(self) -> str:
        scores = self.score()
        if not self._best or scores.ap >= self._best[0][0]:
            self._best = [np.array([scores.ap, scores.ap50]), *self._model.get_weights()]
            self._run.store("best", self._best)
        return f"validation {in_short(scores)}"

    def restore_best(self) -> None:
        """Give the detector the weights that scored best."""
        if not self._best:  # The checkpoint of the best weights was deleted, and no epoch was left to train.
            self()
        (ap, ap50), *weights = self._best
        self._model.set_weights(weights)
        self._run.say(f"Keeping the best epoch: validation mAP50 {ap50:.3f}, mAP {ap:.3f}, on {len(self._data)} images")
