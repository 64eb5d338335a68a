"""Filling a model from a weight file: check, match, read, and only then assign."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import keras
import numpy as np

from resnet_keras.anatomy import Node
from resnet_keras.checkpoints import Checkpoint, open_checkpoint, resolve
from resnet_keras.checkpoints.recognise import depth_of
from resnet_keras.errors import WeightsError
from resnet_keras.files import PathLike
from resnet_keras.layers import Card, Preprocessing
from resnet_keras.loading.checks import check_graph, check_sampling
from resnet_keras.loading.heads import pair_heads
from resnet_keras.loading.report import LoadReport
from resnet_keras.naming import STEM_CONV, Place, block_counts, name_of
from resnet_keras.survey import Survey

Assignments = Iterator[tuple[keras.Variable, np.ndarray]]


def load_weights(model: keras.Model, source: PathLike, *, force: bool = False, new_head: bool = False) -> LoadReport:
    """Fill any model that holds ResNet layers, wholly or not at all.

    Args:
        model: built by `resnet`, composed by hand, or with a ResNet nested in it.
        source: "imagenet", a preset, or the path of a weight file.
        force: load weights of another variant, depth or RoI sampling, as far as their shapes fit.
        new_head: keep the model's own output layers, and any other head layer that the file's does not fit.

    Raises:
        WeightsError: the file is damaged or is not this network. The model is as it was.
    """
    survey = Survey(model)
    try:
        survey.require_one_resnet()
    except ValueError as error:
        raise WeightsError(str(error)) from None
    variant = next(iter(survey.traits().variants()), "unknown")
    with open_checkpoint(resolve(source, variant, depth_of(list(survey.places)))) as checkpoint:
        return fill(survey, checkpoint, force=force, new_head=new_head)


def fill(survey: Survey, checkpoint: Checkpoint, *, force: bool = False, new_head: bool = False) -> LoadReport:
    """Load an open file."""
    if not force:
        check_graph(survey, checkpoint)
        if not new_head:
            check_sampling(survey, checkpoint)
    places = _shared_places(survey, checkpoint)
    heads = pair_heads(survey, checkpoint, new_head)

    pairs = {survey.places[place]: checkpoint.backbone[place] for place in places} | heads
    used = set(pairs.values())
    report = LoadReport(
        checkpoint.source,
        loaded=[node.name for node in pairs],
        left=[node.name for node, layer in survey.layers.items() if node not in pairs and layer.weights],
        unused=[name for name in checkpoint.contents.layers if name not in used],
    )
    for variable, value in list(_assignments(survey, checkpoint, places, heads, report)):
        if variable._value is None:  # still waiting in `deferred_variables`
            variable._initializer = lambda *_, value=value, **__: value
        else:
            variable.assign(value)
    _adopt_notes(survey, checkpoint, heads, report)
    return report


@contextmanager
def deferred_variables() -> Iterator[None]:
    """Variables made in this block are allocated at its end, so those that `fill` has reached never start at random.

    The garbage collector waits too: with TensorFlow imported, one full pass takes half as long as a whole build.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        with keras.StatelessScope():
            yield
    finally:
        if collecting:
            gc.enable()


def _shared_places(survey: Survey, checkpoint: Checkpoint) -> list[Place]:
    """Within the blocks that both have, file and model must hold the same layers."""
    ours, theirs = block_counts(survey.places), block_counts(checkpoint.backbone)
    for place in sorted(survey.places.keys() ^ checkpoint.backbone.keys()):
        if place.block < min(ours.get(place.stage, 0), theirs.get(place.stage, 0)):
            if place in survey.places:
                raise WeightsError(f"the weights of {name_of(place, checkpoint.naming)} are missing")
            raise WeightsError(f"the model has no layer for its {checkpoint.backbone[place]}")
    return sorted(survey.places.keys() & checkpoint.backbone.keys())


def _assignments(
    survey: Survey, checkpoint: Checkpoint, places: list[Place], heads: dict[Node, str], report: LoadReport
) -> Assignments:
    for place in places:
        if not place.norm:
            yield from _conv_and_norm(survey, checkpoint, place, report)
    for node, name in heads.items():
        weights = survey.layers[node].weights
        yield from zip(weights, _read(checkpoint, name, [weight.shape for weight in weights]), strict=True)


def _conv_and_norm(survey: Survey, checkpoint: Checkpoint, place: Place, report: LoadReport) -> Assignments:
    conv, norm = survey.places[place], survey.places[place._replace(norm=True)]
    conv_weights, norm_weights = survey.layers[conv].weights, survey.layers[norm].weights
    if not conv_weights or len(norm_weights) != 4:
        raise WeightsError(f"the model's {conv.name} is not built, or {norm.name} lacks gamma or beta")
    rows, columns, channels, filters = conv_weights[0].shape
    from_rgb = place == STEM_CONV and channels != 3 and checkpoint.shape(place)[2] == 3
    shapes = [(rows, columns, 3 if from_rgb else channels, filters), (filters,)][: 1 + checkpoint.has_bias]
    kernel, *bias = _read(checkpoint, checkpoint.backbone[place], shapes)
    norm_name = checkpoint.backbone[place._replace(norm=True)]
    gamma, beta, mean, variance = _read(checkpoint, norm_name, [(filters,)] * 4)
    if (variance < 0).any():
        raise WeightsError(f"{norm_name} holds a negative variance")

    if from_rgb:
        kernel = np.einsum("hwco,cn->hwno", kernel, _spread_of_colours(channels))
        report.adapted[conv.name] = f"from 3 input channels to {channels}"
    if bias and len(conv_weights) == 1:
        mean = mean - bias.pop()
        report.adapted[conv.name] = f"bias moved into {norm.name}"
    elif not bias and len(conv_weights) == 2:
        bias = [np.zeros(filters, np.float32)]
        report.adapted[conv.name] = "bias set to zero"
    yield from zip(conv_weights + norm_weights, [kernel, *bias, gamma, beta, mean, variance], strict=True)


def _spread_of_colours(channels: int) -> np.ndarray:
    """Channel i stands for colour i % 3, and shares its kernel with others that do. A colour left over goes to all."""
    shares = (np.arange(channels) % 3 == np.arange(3)[:, None]).astype(np.float32)
    shares = np.where(shares.any(axis=1, keepdims=True), shares, 1)
    return shares / shares.sum(axis=1, keepdims=True)


def _read(checkpoint: Checkpoint, name: str, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    tensors = checkpoint.contents.layers[name]
    if len(tensors) != len(shapes):
        raise WeightsError(f"{name} has {len(tensors)} tensors, not {len(shapes)}: one is missing or extra")
    for tensor, shape in zip(tensors, shapes, strict=True):
        if tensor.shape != tuple(shape):
            raise WeightsError(f"{name} has a tensor of shape {tensor.shape}, where the model needs {tuple(shape)}")
    return checkpoint.contents.arrays(name)


def _adopt_notes(survey: Survey, checkpoint: Checkpoint, heads: dict[Node, str], report: LoadReport) -> None:
    """Preprocessing and labels belong to the weights, so they come along."""
    top, pixels = checkpoint.top, checkpoint.pixels
    labels = {node.name: top.labels for node, name in heads.items() if top and name == top.name}
    note = {"pixels": pixels and asdict(pixels), "labels": labels}
    if card := survey.first(Card):
        card.adopt(note)
    if preprocessing := survey.first(Preprocessing):
        before = str(preprocessing.pixels)
        preprocessing.adopt(note)
        if str(preprocessing.pixels) != before:
            report.adapted[preprocessing.name] = f"now {pixels}"
            survey.model.train_function = survey.model.test_function = survey.model.predict_function = None
    elif STEM_CONV in survey.places:
        report.pixels = f"{pixels}, from 0..255" if pixels else "those of its training, which the file does not record"
