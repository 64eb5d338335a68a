"""Scoring a detector while it trains, on images that it does not train on."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from resnet_keras.detection.data.dataset import Annotations
from resnet_keras.detection.detector import usual_batch_size
from resnet_keras.detection.evaluation import evaluate, has_objects
from resnet_keras.detection.model import FasterRCNN

SCORE_NAMES = ("mAP50", "mAP")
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


def scorer(model: FasterRCNN, data: Annotations, precision: str, batch_size: int) -> Callable[[], tuple[float, float]]:
    """A function that scores the detector as it is at each call.

    Args:
        model: the detector.
        data: the images to score it on.
        precision: that of training.
        batch_size: that of training, on one device. With no more images than that, scoring needs less memory.
    """

    def score() -> tuple[float, float]:
        scores = evaluate(model, data, precision, batch_size=min(batch_size, usual_batch_size(model.size)))
        return scores.ap50, scores.ap

    return score
