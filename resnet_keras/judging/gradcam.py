"""Grad-CAM, from Selvaraju et al., "Visual Explanations from Deep Networks via Gradient-based Localization"."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from resnet_keras.fast.steps import Step, StepGraph
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.inference import as_seen, count_of_scores, taking_photos, whole_graph
from resnet_keras.network.base import Tensor
from resnet_keras.utils.errors import one_of
from resnet_keras.utils.hardware import on_jax
from resnet_keras.utils.keras_internals import takes_training_argument
from resnet_keras.utils.pixels import StatedPixels, stated_pixels

_SQUASHING = (keras.activations.softmax, keras.activations.log_softmax, keras.activations.sigmoid)
_FINISHING_KINDS = {"Activation", "Cast", "Dropout", "Identity", "Lambda", "LogSoftmax", "Sigmoid", "Softmax"}


class Explanation(NamedTuple):
    seen: np.ndarray  # the image as it was resized and cropped for the model
    heat: np.ndarray
    label: str


def activation_map(
    model: keras.Model,
    image: Any,
    index: int | str | None = None,
    stage: str | None = None,
    *,
    pixels: StatedPixels | None = None,
) -> np.ndarray:
    """Where the evidence for a class lies, by Grad-CAM: (rows, columns) from 0 to 1, or all 0 if there is none.

    The map covers the image as the model sees it, which is often a crop of its centre.

    Args:
        model: a functional or sequential classifier with one ResNet in it, nested or not, and any head.
        image: one image, in any form that `classify` takes.
        index: that of the class, or its name. None: the best one. A single unit has two classes: 0 for a low score,
            and 1 for a high one.
        stage: "C1" to "C5". None: the last. An earlier one gives a finer map, which tells less about the class.
        pixels: what the model takes, if it does not normalise its own input, such as "caffe". See `resnet`.

    Example:
        >>> rk.activation_map(rk.ResNet18(), rk.SAMPLE_PHOTO, "tabby", "C4").shape
        (14, 14)
    """
    return explain(model, image, [index], stage, pixels)[0].heat


def explain(
    model: keras.Model, image: Any, classes: list[int | str | None], stage: str | None, pixels: StatedPixels | None
) -> list[Explanation]:
    """`activation_map` for each of these classes, with what a picture of it needs."""
    model = taking_photos(model, stated_pixels(pixels))
    graph, steps = ModelGraph(model), StepGraph(whole_graph(model))
    graph.require_one_resnet()
    units = count_of_scores(model)
    names = [f"C{number}" for number in graph.stage_strides()]
    tapped = graph.layers[graph.stage_end(int(one_of("stage", stage or names[-1], names)[1]))]
    seen, labels = as_seen(model, image), graph.labels() or []
    if units == 1 and labels:
        labels = [f"not {labels[0]}", labels[0]]
    indices = [None if one is None else _index_of(one, labels, max(units, 2)) for one in classes]
    features, scores_from = _split_at(steps, tapped, ops.convert_to_tensor(seen[None]))

    def score(wanted: int | None, features: Tensor) -> tuple[Tensor, Tensor]:
        logits = scores_from(features)[0]
        logits = ops.concatenate([-logits, logits]) if units == 1 else logits
        chosen = ops.argmax(logits) if wanted is None else wanted
        return logits[chosen], chosen

    def explanation(wanted: int | None) -> Explanation:
        gradient, chosen = _gradient(partial(score, wanted), features)
        maps, slopes = (np.asarray(array, np.float32)[0] for array in (features, gradient))
        heat = np.maximum(maps @ slopes.mean(axis=(0, 1)), 0)
        return Explanation(seen, heat / (heat.max() or 1), labels[int(chosen)] if labels else f"class {int(chosen)}")

    return list(map(explanation, indices))


def _index_of(index: int | str, labels: list[str], count: int) -> int:
    if not isinstance(index, str):
        if not -count <= index < count:
            raise ValueError(f"index must be below the model's {count} classes, not {index}")
        return index % count
    # One of ImageNet's labels may list several names, as in "tabby, tabby cat".
    found = [place for place, label in enumerate(labels) if index == label]
    found = found or [place for place, label in enumerate(labels) if index in label.split(", ")]
    if len(found) != 1:
        raise ValueError(f"{index!r} names {len(found) or 'none'} of the model's classes: give its index {found or ''}")
    return found[0]


def _split_at(graph: StepGraph, tapped: keras.Layer, batch: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """A layer's output, and the function from it to the scores before their softmax or sigmoid."""
    steps, (output,) = graph.steps(), graph.outputs
    while _only_finishes_scores(output.step):
        (output,) = output.step.inputs
    taps = [step for step in steps if step.operation is tapped]
    if len(taps) != 1:
        raise ValueError(f"{graph.model.name} must call its ResNet once, and not from inside a layer of your own")

    def run(steps: list[Step], tensors: dict[Step, list[Tensor]]) -> dict[Step, list[Tensor]]:
        for step in steps:
            step.kwargs = {"training": False} if takes_training_argument(step.operation) else {}
            operation = _without_squashing(step.operation) if step is output.step else step.operation
            tensors[step] = step.run(operation, [tensors[source][port] for source, port in step.inputs])
        return tensors

    (tap,), end = taps, steps.index(taps[0]) + 1
    before = run(steps[:end], {graph.inputs[0]: [ops.cast(batch, graph.model.inputs[0].dtype)]})
    return before[tap][0], lambda features: run(steps[end:], before | {tap: [features]})[output.step][output.port]


def _only_finishes_scores(step: Step) -> bool:
    """Whether a step at a model's end is a softmax, a sigmoid or a cast, or may stand for one."""
    keeps_shape = [x.shape for x in step.call.input_tensors] == [x.shape for x in step.call.outputs]
    return type(step.operation).__name__ in _FINISHING_KINDS and keeps_shape


def _without_squashing(last: Any) -> Callable[..., Tensor]:
    """A probability near 1 has next to no gradient, so the map is made from the logit."""
    squashes = getattr(last, "activation", None) in _SQUASHING
    if squashes and isinstance(last, keras.layers.Dense):
        return lambda x, **_: ops.matmul(ops.cast(x, "float32"), last.kernel) + (last.bias if last.use_bias else 0)
    return last


def _gradient(function: Callable[[Tensor], tuple[Tensor, Any]], x: Tensor) -> tuple[Tensor, Any]:
    """The gradient of a function's first result, and its second result."""
    if on_jax():
        import jax

        return jax.grad(function, has_aux=True)(x)
    import tensorflow as tf

    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x)
        value, other = function(x)
    return tape.gradient(value, x, unconnected_gradients="zero"), other
