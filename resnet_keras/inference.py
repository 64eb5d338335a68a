"""From images to labels and embeddings."""

import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from resnet_keras import devices
from resnet_keras.anatomy import PASSIVE
from resnet_keras.errors import ImageError, one_of, refuse_overflow
from resnet_keras.fast.cache import FrozenCache
from resnet_keras.fast.predictor import PRECISIONS, Predictor
from resnet_keras.images import Source, all_or_error, input_shape, list_images, prepare
from resnet_keras.input_steps import refuse_leftover_steps, takes_plain_pixels
from resnet_keras.layers import Preprocessing
from resnet_keras.parallel import read_ahead
from resnet_keras.survey import Survey
from resnet_keras.variants import Pixels
from resnet_keras.walking import functional_of

_TOO_FEW_TO_COMPILE = 8
_CALIBRATION_IMAGES = 64
_caches: "weakref.WeakKeyDictionary[keras.Model, FrozenCache]" = weakref.WeakKeyDictionary()


class Prediction(NamedTuple):
    label: str
    index: int  # type: ignore[assignment]
    score: float


def classify(
    model: keras.Model,
    images: Any,
    top: int = 5,
    precision: str = "float32",
    *,
    value_range: Sequence[float] | None = None,
) -> list[list[Prediction]]:
    """The `top` best (label, index, score) of each image, in the order of `list_images(images)`.

    Args:
        images: a path, a folder, a PIL image, an RGB array in 0..255, a batch of such arrays, or a list of these.
        precision: as for `Predictor`. "int8" is calibrated on some of the images themselves.
        value_range: the values of black and white in images that are not 8-bit, such as (0, 4095). None: the range
            that the model was trained with, or else the one that each file records.

    Raises:
        ImageError: once the other images are finished. Their results are in its `results`.
    """
    sources = list_images(images)
    return all_or_error(sources, each_prediction(model, sources, top, precision, value_range))


def embed(
    model: keras.Model, images: Any, precision: str = "float32", *, value_range: Sequence[float] | None = None
) -> np.ndarray:
    """The pooled features of each image, as (n, channels). The arguments and errors are those of `classify`."""
    sources = list_images(images)
    rows = all_or_error(sources, each_embedding(model, sources, precision, value_range))
    return np.stack(rows) if rows else np.zeros((0, _embedder(model).output.shape[-1]), np.float32)


def each_prediction(
    model: keras.Model, sources: list[Source], top: int, precision: str, value_range: Sequence[float] | None = None
) -> Iterator[list[Prediction] | ImageError]:
    survey = Survey(model)
    outputs = _graph(model).outputs
    if len(outputs) != 1 or len(outputs[0].shape) != 2 or not survey.of_kind("Dense"):
        raise ValueError(f"{model.name} has no top to classify with: use weights that have one, or embed")
    if top < 1:
        raise ValueError(f"top must be 1 or more, not {top}")
    labels = survey.labels()
    last_dense = [node for node in survey.nodes if node.kind == "Dense"][-1]
    are_logits = all(
        node.config.get("activation", "linear") == "linear" and node.kind != "Softmax"
        for node in survey.nodes[survey.nodes.index(last_dense) :]
    )
    for scores in _each_output(survey, sources, precision, _graph, value_range):
        if isinstance(scores, ImageError):
            yield scores
            continue
        if are_logits:
            scores = np.exp(scores - np.logaddexp.reduce(scores if len(scores) > 1 else [0, *scores]))
        best = np.argsort(-scores, kind="stable")[:top].tolist()
        yield [Prediction(labels[index] if labels else str(index), index, float(scores[index])) for index in best]


def each_embedding(
    model: keras.Model, sources: list[Source], precision: str, value_range: Sequence[float] | None = None
) -> Iterator[np.ndarray | ImageError]:
    return _each_output(Survey(model), sources, precision, _embedder, value_range)


def preprocessing_of(survey: Survey) -> Pixels:
    layer = survey.first(Preprocessing)
    if layer is None or layer.given:
        raise ValueError(
            f"the preprocessing of {survey.model.name} is unknown: build it with include_preprocessing=True, "
            "or begin it with rk.Preprocessing(weights)"
        )
    node = survey.of_kind("Preprocessing")
    has_steps_before = node and any(step.kind not in PASSIVE and not step.only_trains for step in node.upstream())
    if has_steps_before and not takes_plain_pixels(survey.model):
        refuse_leftover_steps(survey.model)
        raise ValueError(
            f"{survey.model.name} rescales or reorders its input before its Preprocessing layer, so it does not take "
            "RGB in 0..255: call it on your own arrays"
        )
    return layer.pixels


def _graph(model: keras.Model) -> keras.Model:
    graph = functional_of(model)
    if graph is None or len(graph.inputs) != 1:
        raise ValueError(f"{model.name} must be a built functional or sequential model with images as its one input")
    return graph


def _embedder(model: keras.Model) -> keras.Model:
    """The model up to its global pool, or with one after its deepest feature map."""
    graph = _graph(model)
    x = max(graph.outputs, key=lambda output: output.shape[-1])
    while len(x.shape) == 2:
        operation, call, _ = x._keras_history
        if isinstance(operation, keras.layers.GlobalAveragePooling2D | keras.layers.GlobalMaxPooling2D):
            return keras.Model(graph.input, x)
        if isinstance(operation, keras.Model) and (inner := Survey(operation)).places:
            if inner.of_kind("Dense"):
                raise ValueError(f"the top of {operation.name} hides its features: embed with that model itself")
            return keras.Model(graph.input, x)
        x = operation._inbound_nodes[call].input_tensors[0]
    return keras.Model(graph.input, keras.ops.mean(x, axis=(1, 2)))


def _each_output(
    survey: Survey,
    sources: list[Source],
    precision: str,
    part: Callable[[keras.Model], keras.Model],
    value_range: Sequence[float] | None,
) -> Iterator[np.ndarray | ImageError]:
    one_of("precision", precision, PRECISIONS)
    model, pixels = survey.model, preprocessing_of(survey).with_range(value_range)
    shape = input_shape(_graph(model).inputs[0].shape, pixels)

    def read(chosen: list[Source], ahead: int) -> Iterator[np.ndarray | ImageError]:
        return read_ahead(lambda source: prepare(source, pixels, shape), chosen, ahead)

    def runner() -> Callable[[np.ndarray], Any]:
        if precision == "int8":
            spread = sources[:: -(-len(sources) // _CALIBRATION_IMAGES)]
            return Predictor(
                part(model), precision, np.array([x for x in read(spread, 1) if isinstance(x, np.ndarray)])
            )
        batched = len(sources) > _TOO_FEW_TO_COMPILE
        if model not in _caches:
            _caches[model] = FrozenCache()
            if not batched and precision == "float32":  # once: a second call hints at a loop
                return lambda batch: keras.tree.flatten(part(model)(batch.astype(np.float32), training=False))
        return _caches[model].get(
            model, (part, precision, batched), lambda: Predictor(part(model), precision, quick_start=batched)
        )

    size, run = 128 if devices.gpus() else 16, None
    decoded = read(sources, 2 * size)
    while chunk := list(itertools.islice(decoded, size)):
        rows: Iterator[np.ndarray] = iter(())
        if good := [image for image in chunk if isinstance(image, np.ndarray)]:
            run = run or runner()
            outputs = np.asarray(keras.tree.flatten(run(np.stack(good)))[0], np.float32)
            refuse_overflow(outputs, precision)
            rows = iter(outputs)
        yield from (image if isinstance(image, ImageError) else next(rows) for image in chunk)
