"""From images to labels and embeddings."""

import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np

from resnet_keras.fast.cache import FrozenCache
from resnet_keras.fast.predictor import PRECISIONS, Predictor
from resnet_keras.fast.programs import never_alone, without_tf32
from resnet_keras.fast.shapes import BATCH_SIZES
from resnet_keras.fast.streaming import stream
from resnet_keras.graph.front import front_of
from resnet_keras.graph.input_steps import refuse_leftover_steps, takes_plain_pixels
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.graph.walk import unaltered_graph_of, walk
from resnet_keras.network.base import Tensor
from resnet_keras.network.preprocessing import PixelNormalization
from resnet_keras.utils import hardware
from resnet_keras.utils.errors import ImageError, one_of, refuse_overflow
from resnet_keras.utils.images import Source, all_or_error, list_images
from resnet_keras.utils.keras_internals import Call
from resnet_keras.utils.pixels import KERAS_LOADING, NAMED_PIXELS, PIXELS, Pixels
from resnet_keras.utils.read_ahead import read_ahead
from resnet_keras.utils.resizing import input_shape, prepare

_FEW_IMAGES = 8
_CALIBRATION_IMAGES = 64
_GLOBAL_POOLS = (keras.layers.GlobalAveragePooling2D, keras.layers.GlobalMaxPooling2D)

# Compiling takes seconds, so what was compiled for a model is kept while that model lives and stays the same.
_compiled: "weakref.WeakKeyDictionary[keras.Model, FrozenCache]" = weakref.WeakKeyDictionary()

Part = Callable[[keras.Model], keras.Model]  # picks the part of a model that is to run


class Prediction(NamedTuple):
    """One class that an image may show.

    Attributes:
        label: the class's name, or its index as text if the model has no names.
        index: its place among the model's outputs.
        score: its probability.
    """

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
    """The best classes of each image, in the order of `list_images(images)`.

    Args:
        model: one with a top and a `Preprocessing` layer, as `resnet` builds it.
        images: a path, a folder, a PIL image, an RGB array in 0..255, a batch of such arrays, or a list of these.
        top: how many classes to give for each image.
        precision: "float32", "bfloat16", "float16" or "int8", which is calibrated on some of the images themselves.
        value_range: the values of black and white in images that are not 8-bit, such as (0, 4095). None: the range
            that the model was trained with, or else the one that each file records.

    Raises:
        ImageError: once the other images are finished. Their results are in its `results`.

    Example:
        >>> (predictions,) = rk.classify(rk.ResNet18(), rk.SAMPLE_PHOTO, top=1)
        >>> predictions[0].label
        'Egyptian cat'
    """
    sources = list_images(images)
    return all_or_error(sources, each_prediction(model, sources, top, precision, value_range))


def embed(
    model: keras.Model, images: Any, precision: str = "float32", *, value_range: Sequence[float] | None = None
) -> np.ndarray:
    """The pooled features of each image, as (images, channels).

    Args:
        model: one with a `Preprocessing` layer. A top is left out, and a feature map is averaged.
        images: a path, a folder, a PIL image, an RGB array in 0..255, a batch of such arrays, or a list of these.
        precision: "float32", "bfloat16", "float16" or "int8".
        value_range: the values of black and white in images that are not 8-bit, as for `classify`.

    Example:
        >>> rk.embed(rk.ResNet18(), rk.SAMPLE_PHOTO).shape
        (1, 512)
    """
    sources = list_images(images)
    rows = all_or_error(sources, each_embedding(model, sources, precision, value_range))
    return np.stack(rows) if rows else np.zeros((0, _up_to_features(model).output.shape[-1]), np.float32)


def each_prediction(
    model: keras.Model, sources: list[Source], top: int, precision: str, value_range: Sequence[float] | None = None
) -> Iterator[list[Prediction] | ImageError]:
    """`classify`, with each result as soon as it is ready. An image that fails gives its error in its place."""
    graph = ModelGraph(model)
    outputs = whole_graph(model).outputs
    if len(outputs) != 1 or len(outputs[0].shape) != 2 or not graph.of_kind("Dense"):
        raise ValueError(f"{model.name} has no top to classify with: use weights that have one, or embed")
    if top < 1:
        raise ValueError(f"top must be 1 or more, not {top}")
    labels, gives_logits = graph.labels(), _gives_logits(graph)
    for scores in _each_output(graph, sources, precision, whole_graph, value_range):
        if isinstance(scores, ImageError):
            yield scores
            continue
        if gives_logits:
            scores = _probabilities(scores)
        best = np.argsort(-scores, kind="stable")[:top].tolist()
        yield [Prediction(labels[index] if labels else str(index), index, float(scores[index])) for index in best]


def each_embedding(
    model: keras.Model, sources: list[Source], precision: str, value_range: Sequence[float] | None = None
) -> Iterator[np.ndarray | ImageError]:
    """`embed`, with each result as soon as it is ready. An image that fails gives its error in its place."""
    return _each_output(ModelGraph(model), sources, precision, _up_to_features, value_range)


def preprocessing_of(graph: ModelGraph) -> Pixels:
    """How photos are to be prepared for a model. One that does not take RGB in 0..255 gets a ValueError."""
    model, layer = graph.model, graph.preprocessing
    if layer is None or layer.given:
        raise ValueError(
            f"the preprocessing of {model.name} is unknown: build it with include_preprocessing=True, "
            "or begin it with rk.Preprocessing(weights). For a model from applications, call predict"
        )
    before = (step for node in graph.nodes if node.kind == "Preprocessing" for step in node.upstream())
    has_steps_before = any(not step.is_passive and not step.only_trains for step in before)
    if has_steps_before and not takes_plain_pixels(model):
        refuse_leftover_steps(model)
        raise ValueError(
            f"{model.name} rescales or reorders its input before its Preprocessing layer, so it does not take "
            "RGB in 0..255: call it on your own arrays"
        )
    return layer.pixels


def taking_photos(model: keras.Model, stated: Pixels | None) -> keras.Model:
    """A model that takes RGB in 0..255: this one, or else this one behind a layer that normalises as it needs."""
    graph, (image,) = ModelGraph(model), whole_graph(model).inputs
    layer, fed = graph.preprocessing, graph.fed_pixels()
    if layer and not layer.given:
        return model
    front, expected = front_of(graph), fed
    if layer and front.has_one_colour_step:  # It converts Keras's pixels, but a head may have been trained on others.
        expected = None if graph.has_own_head() else layer.given
    elif front.pixels:
        expected = PIXELS["0..255"]
    if not (colours := stated or expected):
        choices = " or ".join(f"pixels={name!r}" for name in NAMED_PIXELS)
        raise ValueError(f"{model.name} does not say what input it takes: pass {choices}")
    sizing = KERAS_LOADING if fed is None or (layer and graph.has_own_head()) else fed
    normalise = PixelNormalization(sizing.with_colours_of(colours), name="from_photos")
    return keras.Sequential([keras.Input(image.shape[1:]), normalise, model], name=f"{model.name}_on_photos")


def as_seen(model: keras.Model, image: Any) -> np.ndarray:
    """One image, as it is resized and cropped for a model."""
    sources, pixels = list_images(image), preprocessing_of(ModelGraph(model))
    if len(sources) != 1:
        raise ValueError(f"expected one image, not {len(sources)}")
    return prepare(sources[0], pixels, input_shape(model.inputs[0].shape, pixels))


def _gives_logits(graph: ModelGraph) -> bool:
    """Whether neither the last dense layer nor anything after it has an activation, other than a log-softmax."""
    last_dense = [node for node in graph.nodes if node.kind == "Dense"][-1]
    ending = graph.nodes[graph.nodes.index(last_dense) :]
    return all(
        node.config.get("activation", "linear") in ("linear", "log_softmax") and node.kind != "Softmax"
        for node in ending
    )


def _probabilities(logits: np.ndarray) -> np.ndarray:
    """A softmax. A single logit gets a sigmoid, which is its softmax against a zero."""
    rivals = logits if len(logits) > 1 else [0, *logits]
    return np.exp(logits - np.logaddexp.reduce(rivals))


def whole_graph(model: keras.Model) -> keras.Model:
    """The functional graph of a model that takes images."""
    graph = unaltered_graph_of(model)
    if graph is None or len(graph.inputs) != 1:
        raise ValueError(f"{model.name} must be a built functional or sequential model with images as its one input")
    return graph


def count_of_scores(model: keras.Model) -> int:
    """How many scores a classifier gives for an image. Any other model gets a ValueError."""
    outputs = whole_graph(model).outputs
    if [len(output.shape) for output in outputs] != [2]:
        raise ValueError(f"{model.name} must have one output, with a score for each class")
    return outputs[0].shape[-1]


def _up_to_features(model: keras.Model) -> keras.Model:
    """The model up to its last global pool, or with one after its deepest feature map."""

    def last_features(call: Call, sources: list[Tensor]) -> list[Tensor]:
        """Feature maps and pooled vectors are features. A layer of the head hands on the features that it read."""
        operation = call.operation
        nested = ModelGraph(operation) if isinstance(operation, keras.Model) else None
        is_resnet = nested is not None and bool(nested.positions)
        if nested and is_resnet and nested.of_kind("Dense") and len(call.outputs[0].shape) == 2:
            raise ValueError(f"the top of {operation.name} hides its features: embed with that model itself")
        pools = is_resnet or isinstance(operation, _GLOBAL_POOLS)
        return [output if pools or len(output.shape) != 2 else sources[0] for output in call.outputs]

    graph = whole_graph(model)
    features = walk(graph, graph.inputs, last_features)
    widest = np.argmax([output.shape[-1] for output in graph.outputs])
    x = features[widest]
    return keras.Model(graph.input, x if len(x.shape) == 2 else keras.ops.mean(x, axis=(1, 2)))


def _each_output(
    graph: ModelGraph, sources: list[Source], precision: str, part: Part, value_range: Sequence[float] | None
) -> Iterator[np.ndarray | ImageError]:
    """Run a part of a model on each image, in batches, while other threads decode the next ones."""
    one_of("precision", precision, PRECISIONS)
    model, pixels = graph.model, preprocessing_of(graph).with_range(value_range)
    shape = input_shape(whole_graph(model).inputs[0].shape, pixels)
    read = partial(prepare, pixels=pixels, shape=shape)

    def make_run() -> Callable[[list[np.ndarray]], list[np.ndarray]]:
        predict = _runner(model, part, precision, sources, read)

        def run(images: list[np.ndarray]) -> list[np.ndarray]:
            outputs = np.asarray(keras.tree.flatten(predict(np.stack(images)))[0], np.float32)
            refuse_overflow(outputs, precision)
            return list(outputs)

        return run

    batch_size, at_once = (BATCH_SIZES[-1], 3) if hardware.gpus() else (16, 1)
    return stream(sources, read, make_run, batch_size, batches_at_once=at_once)


def _runner(
    model: keras.Model, part: Part, precision: str, sources: list[Source], read: Callable[[Source], np.ndarray]
) -> Callable[[np.ndarray], Any]:
    """The quickest way to get through these images, counting the time that it takes to compile."""
    if precision == "int8":
        evenly_spread = sources[:: math.ceil(len(sources) / _CALIBRATION_IMAGES)]
        calibration = [image for image in read_ahead(read, evenly_spread, 1) if isinstance(image, np.ndarray)]
        return Predictor(part(model), precision, np.array(calibration))

    # A few images are done sooner without compiling. But a caller who comes back with the same model is probably in a
    # loop, where compiling pays, so only the first call goes without.
    is_first_call, has_many_images = model not in _compiled, len(sources) > _FEW_IMAGES
    cache = _compiled.setdefault(model, FrozenCache())
    if is_first_call and not has_many_images and precision == "float32" and not hardware.on_jax():
        return never_alone(partial(_run_uncompiled, part(model)))
    # Full batches run as fast with a quick start as without.
    key = (part, precision, has_many_images)
    return cache.get(model, key, lambda: Predictor(part(model), precision, quick_start=has_many_images))


def _run_uncompiled(model: keras.Model, batch: np.ndarray) -> list[Tensor]:
    with without_tf32():
        return keras.tree.flatten(model(keras.ops.cast(keras.ops.convert_to_tensor(batch), "float32"), training=False))
