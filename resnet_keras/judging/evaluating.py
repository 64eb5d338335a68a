"""Scoring a classifier on labelled images."""

from collections.abc import Sequence

import keras
import numpy as np

from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.inference import (
    Prediction,
    count_of_scores,
    each_prediction,
    preprocessing_of,
    taking_photos,
)
from resnet_keras.judging.scores import ClassifierScores, Mistake
from resnet_keras.models import resnet
from resnet_keras.training.folders import read_held_out
from resnet_keras.utils.bundled import IMAGENET_LABELS, IMAGENET_SYNSETS
from resnet_keras.utils.files import PathLike
from resnet_keras.utils.images import Source, all_or_error
from resnet_keras.utils.pixels import StatedPixels, stated_pixels
from resnet_keras.utils.tables import abridged


def evaluate(
    model: keras.Model | PathLike,
    folder: PathLike,
    split: str | None = None,
    *,
    classes: Sequence[str] | None = None,
    pixels: StatedPixels | None = None,
    precision: str = "float32",
    value_range: Sequence[float] | None = None,
) -> ClassifierScores:
    """Score a classifier: its accuracy, each class's precision and recall, its confusions and its worst mistakes.

    Args:
        model: a classifier, its file, or the folder of its run. For a detector, see `detection.evaluate`.
        folder: holds a folder of images for each class, or splits that do. Or a CSV file of paths and labels.
        split: the one to score. None: "test", else "val". Data without splits is scored whole.
        classes: the names of the model's classes in the order of its outputs, where it has none. For a single
            sigmoid unit, the class of a low score and then that of a high one.
        pixels: what the model takes, if it does not normalise its own input, such as "caffe". See `resnet`.
        precision: "float32", "bfloat16", "float16" or "int8".
        value_range: the values of black and white in images that are not 8-bit. None: as in training.
    """
    if not isinstance(model, keras.Model):
        model = resnet(weights=model, pixels=pixels)
    model = taking_photos(model, stated_pixels(pixels))
    graph, units = ModelGraph(model), count_of_scores(model)
    names = _class_names(graph, classes, max(units, 2))
    source, groups = read_held_out(folder, split, names)
    places = _places_of(list(groups), names)
    paths = [path for group in groups.values() for path in group]
    truths = [places[name] for name, group in groups.items() for _ in group]

    sources: list[Source] = list(paths)
    best = all_or_error(sources, each_prediction(model, sources, 1, precision, value_range))
    found = [_of_two(first) if units == 1 else (first.index, first.score) for (first,) in best]
    occurring, (rows, columns) = np.unique([truths, [index for index, _ in found]], return_inverse=True)
    confusion = np.zeros((len(occurring),) * 2, int)
    np.add.at(confusion, (rows, columns), 1)
    mistakes = [
        Mistake(path, names[truth], names[index], score)
        for path, truth, (index, score) in zip(paths, truths, found, strict=True)
        if index != truth
    ]
    mistakes.sort(key=lambda mistake: -mistake.score)
    read_on = preprocessing_of(graph).with_range(value_range).value_range
    return ClassifierScores(source, [names[index] for index in occurring], confusion, mistakes, read_on)


def _class_names(graph: ModelGraph, stated: Sequence[str] | None, count: int) -> list[str]:
    if stated is not None:
        if isinstance(stated, str) or len(set(stated)) != count or len(stated) != count:
            raise ValueError(f"classes must be {count} different names, as the model has that many, not {stated!r}")
        return list(map(str, stated))
    labels = graph.labels()
    if not labels or len(labels) != count:
        return list(map(str, range(count)))
    # Two classes may have one name, as ImageNet's bird and machine are both a crane.
    return [f"{label} ({index})" if labels.count(label) > 1 else label for index, label in enumerate(labels)]


def _places_of(found: list[str], names: list[str]) -> dict[str, int]:
    """The model's output for each class in the data: by its name, else in any case or by one of ImageNet's aliases."""
    aliases: dict[str, set[int]] = {}
    is_imagenet = names[:9] == list(IMAGENET_LABELS[:9]) and len(names) == len(IMAGENET_LABELS)
    for index, name in enumerate(names):
        for alias in (name, IMAGENET_SYNSETS[index], *name.split(", ")) if is_imagenet else (name,):
            aliases.setdefault(_loosely(alias), set()).add(index)
    exact = {name: {index} for index, name in enumerate(names)}
    places = {name: exact.get(name) or aliases.get(_loosely(name), set()) for name in found}
    if unknown := [name for name in found if len(places[name]) != 1]:
        raise ValueError(
            f"the model's classes are {abridged(names)}, and none or several of them are {abridged(unknown)}: "
            "rename those, or give the model's names in order with classes= (--classes). Keras's loaders sort them"
        )
    return {name: min(places[name]) for name in found}


def _loosely(name: str) -> str:
    return name.casefold().replace("_", " ")


def _of_two(only: Prediction) -> tuple[int, float]:
    """The class that a single sigmoid unit chooses, and its probability."""
    return (1, only.score) if only.score > 0.5 else (0, 1 - only.score)
